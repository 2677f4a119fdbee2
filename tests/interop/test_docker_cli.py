"""The `docker` client and Compose. buildx is installed, as it is for most people."""

import json

from docker_clients import FETCH_BOTH, FETCHED, PATH
from lab import images, oci_registry
from many_users import needs_many


def test_pull_build_and_run(docker, user):
    user.write("app/note", "copied\n")
    user.write("app/Dockerfile", "FROM alpine\nARG WORD\nCOPY note /\nRUN echo $WORD >> /note\n")
    done = docker(
        sh=f"""docker pull -q alpine
        docker build -t team/app:1 --build-arg WORD=built app >&2
        docker images --format '{{{{.Repository}}}}:{{{{.Tag}}}}' | sort
        docker history -q team/app:1 >&2; docker info >&2; docker system df >&2
        docker run --rm team/app:1 sh -c 'cat /note; {FETCH_BOTH}'"""
    )
    listed = "docker.io/library/alpine:latest\nalpine:latest\nteam/app:1\n"
    assert done.stdout == listed + "copied\nbuilt\n" + FETCHED
    docker.assert_only_the_allowed_host_was_reached(done)


def test_buildkit_is_refused_with_the_fix(docker, user):
    user.write("Dockerfile", "FROM alpine\n")
    assert "DOCKER_BUILDKIT=0" in docker("docker", "buildx", "build", ".", status=1).stderr
    assert docker.hub.requests == []


def test_a_login_from_the_client_alone(docker, user, net):
    private = oci_registry.Registry(net, "private.test", auth="basic")
    private.trust(user)
    reference = private.add("team/secret:1", [docker.base], Env=[PATH])
    oci_registry.log_in(user, "private.test", path="elsewhere/config.json")
    assert "access denied" in docker("docker", "pull", reference, status=1).stderr
    docker("docker", "--config", user.home / "elsewhere", "pull", reference)
    user.write("Dockerfile", f"FROM {reference}\n")
    docker("docker", "build", "--pull", ".", status=1)
    docker("docker", "--config", user.home / "elsewhere", "build", "--pull", ".")


COMPOSE = """
services:
  agent:
    build: {context: ., dockerfile: agent.dockerfile, args: {WORD: built}}
    command: sleep 600
    init: true
    networks: [default, inner]
    volumes: [shared:/shared, ./notes:/notes:ro]
    depends_on: {target: {condition: service_healthy}}
  target:
    image: alpine
    command: sh -c 'echo served > /shared/page; exec httpd -f -h /shared'
    init: true
    healthcheck: {test: wget -qO- http://127.0.0.1/page, interval: 1s, retries: 60}
    networks: {inner: {aliases: [acme.test], ipv4_address: 10.7.0.5}}
    volumes: [shared:/shared]
  stranger: {image: alpine, command: httpd -f -h /etc, init: true}
networks:
  inner: {internal: true, ipam: {config: [{subnet: 10.7.0.0/24}]}}
volumes: {shared: }
"""


def test_compose(docker, user, net):
    real = net.http("acme.test")
    user.write("compose.yaml", COMPOSE)
    user.write("notes/one", "bound\n")
    user.write("agent.dockerfile", "FROM alpine\nARG WORD\nRUN echo $WORD > /word\n")
    fetch = "for at in target acme.test 10.7.0.5; do wget -qO- http://$at/page; done"
    escape = "for at in good.test stranger; do wget -qO- http://$at/group || echo no $at; done"
    done = docker(
        sh=f"""docker compose build >&2
        docker-compose up --wait >&2
        docker compose exec -T agent sh -c 'cat /word /notes/one /shared/page; {fetch}'
        docker compose exec -T agent sh -c '{FETCH_BOTH}'
        docker compose exec -T target sh -c '{escape}'
        docker compose run --rm -T --no-deps agent wget -qO- http://target/page
        docker compose down -v >&2
        docker ps -aq; docker volume ls -q; docker network ls -q -f type=custom"""
    )
    served = "built\nbound\n" + "served\n" * 4
    assert done.stdout == served + FETCHED + "no good.test\nno stranger\nserved\n"
    assert real.connections == [] and len(docker.good.requests) == 1
    docker.assert_only_the_allowed_host_was_reached(done)


def test_a_peer_that_comes_later_and_then_leaves(docker):
    done = docker(
        sh="""docker network create lab >&2
        docker run -d --name first --network lab alpine sleep 600 >&2
        docker run -d --name second --network lab alpine httpd -f -h /etc >&2
        until docker exec second wget -qO- http://127.0.0.1/group >&2; do :; done
        docker exec first wget -qO- http://second/group | head -1
        docker rename second other
        docker exec first wget -qO- http://other/group | head -1
        docker rename other second
        docker network disconnect lab second
        docker exec first wget -qO- http://second/group || echo gone
        docker exec second wget -qO- http://good.test/ || echo cut off
        docker network connect lab second
        docker exec second wget -qO- http://good.test/"""
    )
    assert done.stdout == "root:x:0:root\n" * 2 + "gone\ncut off\nhello from good.test\n"


@needs_many
def test_a_volume_starts_with_the_images_files_and_owners(docker, user):
    owned = {"uid": 70, "gid": 70}
    data = images.layer(
        images.entry("data/", mode=0o700, **owned),
        images.entry("data/base/table", "rows\n", mode=0o600, **owned),
    )
    docker.hub.add("db", [docker.base, data], Env=[PATH], User="postgres", Volumes={"/data": {}})
    done = docker(
        sh="""docker run --rm -v kept:/data db sh -c 'echo more >> /data/base/table'
        docker run --rm -v kept:/data db sh -c 'stat -c "%u %a" /data; cat /data/base/table'
        docker run --rm db cat /data/base/table
        docker volume ls -q
        docker volume inspect -f '{{.Mountpoint}}' kept > mountpoint"""
    )
    assert done.stdout == "70 700\nrows\nmore\nrows\nkept\n"
    user.host("sh", "-c", 'test ! -e "$(dirname "$(cat mountpoint)")"', status=0)


def test_events(docker):
    done = docker(
        sh="""since=$(date +%s)
        docker pull -q alpine >&2; docker run --rm --name once alpine true
        docker events --since $since --until $(($(date +%s) + 1)) -f container=once --format json"""
    )
    actions = [json.loads(line)["Action"] for line in done.stdout.splitlines()]
    assert [a for a in actions if a != "attach"] == ["create", "start", "die", "destroy"]
