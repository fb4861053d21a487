"""The application's own migrations, in a database that it shares with the engine."""

import subprocess
import sys
from importlib.metadata import entry_points

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from tests.support.processes import launch, where

WAIT = {"a": {"on": {"go": "done"}}}
MODELS = """
import sqlalchemy as sa
target_metadata = sa.MetaData()
sa.Table("orders", target_metadata, sa.Column("id", sa.Integer, primary_key=True))
"""


@pytest.fixture
def project(app_url, tmp_path):
    """As `alembic init` leaves it. With no file name, its env.py leaves the logging of the tests alone."""
    command.init(Config(tmp_path / "alembic.ini"), str(tmp_path / "alembic"))
    settings = Config()
    settings.set_main_option("script_location", str(tmp_path / "alembic"))
    settings.set_main_option("sqlalchemy.url", app_url.render_as_string(hide_password=False).replace("%", "%%"))
    edit(tmp_path / "alembic/env.py", "target_metadata = None", MODELS)
    return settings


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def tables_at(url):
    app = sa.create_engine(url, poolclass=sa.NullPool)
    return set(sa.inspect(app).get_table_names())


def test_autogenerate_leaves_our_tables_alone(engine, app, app_url, project):
    launch(engine, WAIT)
    with app.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE fsm_of_a_later_release (id INTEGER)")
    ours = tables_at(app_url) - {"accounts"}
    command.revision(project, autogenerate=True)
    command.upgrade(project, "head")
    assert (tables_at(app_url), where(engine)) == (ours | {"orders", "alembic_version"}, "paused/waiting a")
    command.check(project)
    command.downgrade(project, "base")
    assert tables_at(app_url) == ours | {"accounts", "alembic_version"}


def test_autogenerate_tells_a_model_of_ours_from_the_application_s_own(engine, app):
    models = sa.MetaData()
    for name in "fsm_instances", "fsm_audit_log", "fsm_notes":
        sa.Table(name, models, sa.Column("id", sa.Text))
    with app.connect() as connection:
        changes = compare_metadata(MigrationContext.configure(connection), models)
    assert [(kind, table.name) for kind, table in changes] == [
        ("add_table", "fsm_notes"),
        ("remove_table", "accounts"),
    ]


def test_the_filter_for_an_older_alembic(engine, app):
    options = {
        "autogenerate_plugins": ["alembic.autogenerate.*", "~alembic.autogenerate.fsm_engine"],
        "include_name": lambda name, kind, parents: not (kind == "table" and name.startswith("fsm_")),
    }
    with app.connect() as connection:
        changes = compare_metadata(MigrationContext.configure(connection, opts=options), sa.MetaData())
    assert [(kind, table.name) for kind, table in changes] == [("remove_table", "accounts")]


def test_the_plugin_also_loads_as_alembic_up_to_1_20_0_loads_it():
    [entry] = entry_points(group="alembic.plugins", name="alembic.autogenerate.fsm_engine")
    assert list(entry.load()) == [entry.load()]


@pytest.mark.parametrize("imported_by", ["env.py", "a migration"])
def test_the_first_engine_may_be_made_during_the_application_s_first_upgrade(
    url, app_url, project, tmp_path, imported_by
):
    command.revision(project, autogenerate=True)
    [migration] = (tmp_path / "alembic/versions").glob("*.py")
    file = tmp_path / "alembic/env.py" if imported_by == "env.py" else migration
    edit(file, "import sqlalchemy", f"from fsm_engine import Engine\nEngine({url!r}).close()\nimport sqlalchemy")
    command.upgrade(project, "head")
    assert tables_at(app_url) > {"orders", "alembic_version", "fsm_instances"}


def test_django_s_commands_leave_our_tables_alone(engine, app_url):
    launch(engine, WAIT)
    parts = app_url.translate_connect_args(database="name", username="user")
    database = {
        "ENGINE": f"django.db.backends.{'sqlite3' if app_url.drivername == 'sqlite' else 'postgresql'}",
        **{key.upper(): value for key, value in parts.items()},
    }
    program = f"""
import django.conf, django.core.management as management
django.conf.settings.configure(DATABASES={{"default": {database}}}, INSTALLED_APPS=["django.contrib.contenttypes"])
django.setup()
for line in "makemigrations --check", "migrate", "flush --no-input", "migrate contenttypes zero":
    management.call_command(*line.split())
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert where(engine) == "paused/waiting a"
