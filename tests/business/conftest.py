from tests.application.conftest import app, app_url

__all__ = ["app", "app_url"]
