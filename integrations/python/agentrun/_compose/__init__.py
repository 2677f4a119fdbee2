"""Compose files, read as sandboxes, for every harness provider.

source.py reads YAML, variables.py expands it, canonical.py writes each key's long form, and
project.py joins the files. That much follows `docker compose config`. services.py, networks.py and
resources.py then turn each service into a policy.
"""

from .project import Project, load
from .services import POLICY_FILE, services_of

__all__ = ["POLICY_FILE", "Project", "load", "services_of"]
