import pytest

from keelmark.core.settings import Settings
from keelmark.core.settings.checkpoints import EXCLUDE, MAX_FILE_SIZE, MAX_SNAPSHOTS
from support.trees import write


def test_each_layer_wins_over_the_next(root, tmp_path, monkeypatch, keelmark):
    def shown():
        row = keelmark.json("config")["settings"]["max_file_size"]
        return row["value"], row["origin"]

    assert shown() == (100 << 20, "default")
    write(tmp_path, {"state/config.toml": 'max_file_size = "2\u00a0KiB"'})
    assert shown() == (2048, str(tmp_path / "state/config.toml"))
    write(root, {".keelmark.toml": 'max_file_size = "1.5MB"'})
    assert shown() == (1_500_000, str(root / ".keelmark.toml"))
    monkeypatch.setenv("KEELMARK_MAX_FILE_SIZE", "7")
    assert shown() == (7, "KEELMARK_MAX_FILE_SIZE")
    assert Settings(root, {"max_file_size": 9}).get(MAX_FILE_SIZE) == 9


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(root, encoding):
    write(root, {".keelmark.toml": '# é\r\nexclude = ["é"]\r\n'.encode(encoding)})
    assert Settings(root).get(EXCLUDE) == ("é",)


def test_an_unknown_key_warns_with_the_nearest(root, keelmark):
    write(root, {".keelmark.toml": "exlude = []"})
    assert "unknown setting `exlude`; the nearest is `exclude`" in keelmark("list").err


@pytest.mark.parametrize("text", ["exclude = [", "max_file_size = -1", "exclude = 3", "disable = 'maybe'"])
def test_a_bad_file_is_named(root, keelmark, text):
    write(root, {".keelmark.toml": text})
    error = keelmark.json("snapshot", status=1)["error"]
    assert error["code"] == "INVALID_SETTINGS" and ".keelmark.toml" in error["message"]


@pytest.mark.parametrize(("value", "used"), [(5, 200), (500, 500)])
def test_a_project_may_only_lengthen_retention(root, value, used):
    write(root, {".keelmark.toml": f"max_snapshots = {value}\ndaemon = false"})
    settings = Settings(root)
    assert settings.get(MAX_SNAPSHOTS) == used
    assert "may not set `daemon`" in settings.warnings[-1]
