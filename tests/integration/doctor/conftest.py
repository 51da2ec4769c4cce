from tests.support.doctor import crashes_surface  # noqa: F401 - every test here uses it
