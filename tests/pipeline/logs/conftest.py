import pytest

from nextclick.pipeline.logs import LogOptions, read_log


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read that as a log."""

    def saved_and_read(content, name="log.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_log(path, LogOptions(**options))

    return saved_and_read
