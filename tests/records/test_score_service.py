import time
from email.utils import formatdate

import pytest

from records.team import address, mer, reply
from support.http import serving
from support.trees import write

KEY = "score-key/0123456789"


@pytest.fixture
def service(team, monkeypatch):
    team.add("ada", 1)
    with serving(lambda request: (200, reply())) as server:
        monkeypatch.setenv("SCORE_API_URL", server.url + "/")
        monkeypatch.setenv("SCORE_API_KEY", KEY + "\n")
        yield server


def test_the_request_and_a_reply_that_repeats_the_key(team, service, keelmark):
    service.answer = lambda request: (200, reply(og_score=1.5, model_version=request.headers["X-API-Key"]))
    keelmark("record", "capture", "ada")
    [request] = service.requests
    assert (request.path, request.headers["X-API-Key"]) == (f"/v1/wallets/{address(1)}", KEY)
    assert "| OG Score | 1.5 |" in team.text(1)
    assert KEY.encode() not in team.everything_written()


def test_a_404_with_json_is_an_unranked_wallet(team, service, keelmark):
    service.answer = lambda request: (404, {"error": "no such wallet"})
    assert keelmark.json("record", "capture", "ada")["reason"] == "unranked"
    assert team.files() == []


@pytest.mark.parametrize(
    ("answer", "cause", "tries"),
    [
        ((404, "<h1>No such site</h1>"), "HTTP 404", 1),
        ((401, {"error": f"bad key {KEY}"}), "HTTP 401", 1),
        ((302, b"", {"Location": "/login"}), "HTTP 302", 1),
        ((200, "<h1>Sign in</h1>"), "not JSON", 1),
        ((200, {"error": "busy"}), "score fields", 1),
        ((503, b"\xff"), "HTTP 503", 3),
        ((429, b"", {"Retry-After": "3600"}), "HTTP 429", 1),
        ((200, b" " * (2 << 20)), "more than", 3),
    ],
)
def test_a_service_that_is_down_gives_a_medium_record(team, service, keelmark, answer, cause, tries):
    service.answer = lambda request: answer
    ran = keelmark("record", "capture", "ada", "--json", status=2)
    assert (ran.json["weight"], ran.json["layers"], len(service.requests)) == (
        "MEDIUM",
        ["perception"],
        tries,
    )
    assert cause in ran.json["warnings"][0] and cause in team.section(1, "Context")
    assert team.section(1, "Data State").count("| unavailable |") == 7
    assert KEY.encode() not in team.everything_written() + ran.raw


@pytest.mark.parametrize("spell", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_honoured(service, keelmark, spell):
    moments = []

    def answer(request):
        moments.append(time.monotonic())
        return (429, b"", {"Retry-After": spell()}) if len(moments) == 1 else (200, reply())

    service.answer = answer
    assert keelmark.json("record", "capture", "ada")["id"] == mer(1)
    assert moments[1] - moments[0] >= 0.99


def test_a_slow_service_is_given_up_on(service, keelmark, monkeypatch):
    monkeypatch.setenv("KEELMARK_SCORE_TIMEOUT", "0.2")
    service.answer = lambda request: time.sleep(1) or (200, reply())
    assert "did not answer within 0.2 s" in keelmark("record", "capture", "ada", status=2).err


def test_a_proxy_setting_that_cannot_be_used_is_an_outage(service, keelmark, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", service.url.replace("http", "gopher"))
    assert "proxy" in keelmark("record", "capture", "ada", status=2).err


def test_a_malformed_key_is_not_repeated_in_its_error(service, keelmark, monkeypatch):
    monkeypatch.setenv("SCORE_API_KEY", f"{KEY}\nmore")
    assert KEY not in keelmark("record", "capture", "ada", status=1).err
    assert service.requests == []


def test_score_files_stand_in_for_the_service(team, keelmark):
    team.add("ada", 0xAB)
    path = team.path / f"scores/{address(0xAB)}.json"
    content = path.read_text()
    path.unlink()
    assert "there is no score file" in keelmark("record", "capture", "ada", status=2).err
    write(team.path, {f"scores/0x{address(0xAB)[2:].upper()}.json": content.encode("utf-16")})
    assert "data" in keelmark.json("record", "capture", "ada")["layers"]
