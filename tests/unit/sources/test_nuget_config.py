"""Whatever a NuGet.Config holds, reading it gives feeds or raises TfenvError."""

from hypothesis import given

from tests.support.properties import answers_or_refuses, fragments
from tfenv.sources.network import Network
from tfenv.sources.nuget_config import feeds


@given(fragments("<add ", 'key="a" ', 'value="b\\c" ', "/>", "<clear/>", '<remove key="a"/>', "%HOME%"))
def test_nuget_config(tmp_path_factory, text):
    place = tmp_path_factory.mktemp("nuget")
    (place / "nuget.config").write_text(
        f"<configuration><packageSources>{text}</packageSources></configuration>", encoding="utf-8"
    )
    with answers_or_refuses():
        assert all(feed.location for feed in feeds(Network(project_dir=place)))
