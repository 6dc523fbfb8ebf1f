from oktivo.settings import *  # noqa: F403
from oktivo.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.jobs.sample"]
