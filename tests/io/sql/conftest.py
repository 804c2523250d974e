import pytest

from tests.io.sql.databases import DIALECTS, Database


@pytest.fixture(scope="package", params=DIALECTS)
def database(request):
    database = Database(request.param)
    yield database
    database.connection.close()
