import pytest

from docker_engine import Engine, add_image


@pytest.fixture
def serve(lab, user):
    """Starts a server with these flags, which has the image `box`."""
    add_image(user)
    return lambda *flags: Engine(lab, user, *flags)


@pytest.fixture
def engine(serve):
    return serve()
