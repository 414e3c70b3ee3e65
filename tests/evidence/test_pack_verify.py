import html
import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

import bagit
import pytest

from evidence.kit import SAMPLES, files_in, new_key
from keelmark import create_pack, verify_pack
from keelmark.core.hashing import sha256
from keelmark.evidence.packs import archives
from support.privileges import unprivileged
from support.trees import write

SIGNATURE = "tagmanifest-sha256.txt.sig"


@pytest.fixture
def signers(tmp_path):
    (tmp_path / "signers").write_text(new_key(tmp_path / "sender"))
    return tmp_path / "signers"


@pytest.fixture
def pack(root, tmp_path, signers):
    create_pack(tmp_path / "pack", sign=tmp_path / "sender")
    return tmp_path / "pack"


def redo_manifests(pack, old="", new=""):
    """What someone without the key can do, with `old` replaced in bag-info.txt."""
    payload = {name: data for name, data in files_in(pack).items() if name.startswith("data/")}
    oxum = f"Payload-Oxum: {sum(map(len, payload.values()))}.{len(payload)}"
    info = re.sub("Payload-Oxum: .*", oxum, (pack / "bag-info.txt").read_text()).replace(old, new)
    write(pack, {"bag-info.txt": info})
    tags = ("bag-info.txt", "bagit.txt", "manifest-sha256.txt")
    for manifest, names in (("manifest-sha256.txt", payload), ("tagmanifest-sha256.txt", tags)):
        write(pack, {manifest: "".join(f"{sha256((pack / name).read_bytes())}  {name}\n" for name in names)})
    bagit.Bag(str(pack)).validate()


def test_it_says_who_signed_or_that_nobody_vouched(pack, signers, keelmark, tmp_path):
    bagit.Bag(str(pack)).validate()
    assert (
        "Signed by sender@example.invalid"
        in keelmark("pack", "verify", pack, "--allowed-signers", signers).out
    )
    assert "nobody vouched for" in keelmark("pack", "verify", pack).out
    signers.write_text(new_key(tmp_path / "other"))
    assert (
        "nobody vouched for" in keelmark("pack", "verify", pack, "--allowed-signers", signers, status=3).out
    )


def test_an_unsigned_pack_says_so_and_fails_only_if_signers_are_named(root, signers, keelmark):
    made = create_pack("../plain.zip")
    assert "Unsigned" in keelmark("pack", "verify", made.path).out
    result = keelmark.json("pack", "verify", made.path, "--allowed-signers", signers, status=3)
    assert (result["intact"], result["ok"], result["digest"]) == (True, False, made.digest)


@pytest.mark.parametrize("is_signed", [True, False])
def test_editing_or_removing_any_file_fails_and_names_it(root, signers, keelmark, tmp_path, is_signed):
    create_pack(pack := tmp_path / "pack", sign=tmp_path / "sender" if is_signed else None)
    for name, data in files_in(pack).items():
        for changed in (data + b"\n", b"#" + data[1:], None):
            (pack / name).unlink() if changed is None else write(pack, {name: changed})
            findings = keelmark("pack", "verify", pack, status=3).out
            assert re.search(rf"^(modified|missing|problem|Bad signature) .*{name}", findings, re.MULTILINE)
        write(pack, {name: data})
    keelmark("pack", "verify", pack)


@pytest.mark.parametrize(
    "name",
    ["data/extra", "data/.hidden", "README", "x/y", "fetch.txt", "tagmanifest-md5.txt", "manifest-md5.txt"],
)
def test_adding_any_file_fails_and_names_it(pack, keelmark, name):
    write(pack, {name: ""})
    assert keelmark.json("pack", "verify", pack, status=3)["added"] == [name]


def test_a_file_swapped_for_a_link_to_its_copy_fails(pack, tmp_path):
    (pack / "data/pack.json").symlink_to(shutil.move(pack / "data/pack.json", tmp_path / "copy"))
    result = verify_pack(pack)
    assert result.differs and result.modified == ("data/pack.json",)


def test_redoing_the_manifests_without_the_key_fails(pack, signers, keelmark, tmp_path):
    write(pack, {"data/index.html": "All was well."})
    redo_manifests(pack)
    assert keelmark.json("pack", "verify", pack, status=3)["signature"]["status"] == "invalid"

    (pack / SIGNATURE).unlink()
    assert keelmark.json("pack", "verify", pack, status=3)["missing"] == [SIGNATURE]

    redo_manifests(pack, f"Keelmark-Signature: {SIGNATURE}\n")
    checked = ("pack", "verify", pack, "--allowed-signers", signers)
    assert keelmark.json(*checked, status=3)["signature"]["status"] == "unsigned"

    new_key(tmp_path / "other")
    for key, namespace, status in (("other", "keelmark-pack", "unvouched"), ("sender", "git", "invalid")):
        (pack / SIGNATURE).unlink(missing_ok=True)
        sign = ["ssh-keygen", "-Y", "sign", "-f", tmp_path / key, "-n", namespace, "tagmanifest-sha256.txt"]
        subprocess.run(sign, cwd=pack, check=True, capture_output=True)
        assert keelmark.json(*checked, status=3)["signature"]["status"] == status


def test_a_file_that_cannot_be_read_is_neither_a_pass_nor_a_change(pack, keelmark):
    (pack / "data/pack.json").chmod(0)
    with unprivileged():
        assert keelmark.json("pack", "verify", pack, status=2)["unknown"] == ["data/pack.json"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_allowed_signers_are_read_however_they_were_saved(pack, signers, encoding):
    signers.write_text(f"{signers.read_text()}\n# the team\n", encoding=encoding, newline="\r\n")
    assert verify_pack(pack, allowed_signers=signers).signature.signer == "sender@example.invalid"


@pytest.mark.parametrize("saved", ["", "\n# nobody yet\n\n"])
def test_allowed_signers_that_list_nobody_fail_without_blaming_a_line(pack, signers, saved):
    signers.write_text(saved)
    found = verify_pack(pack, allowed_signers=signers)
    assert found.differs and found.signature.status == "unvouched"
    assert "missing key" not in found.signature.detail


@pytest.mark.parametrize("option", ['namespaces="git"', 'valid-before="20200101"'])
def test_the_limits_on_an_allowed_signer_hold(pack, signers, option):
    signers.write_text(signers.read_text().replace(" ", f" {option} ", 1))
    assert verify_pack(pack, allowed_signers=signers).differs


def test_bad_input_is_refused_by_name(pack, keelmark, tmp_path, monkeypatch):
    for path in ("absent", "home", "signers"):
        assert keelmark.error("pack", "verify", tmp_path / path) == "NOT_A_PACK"
    for path in ("absent", "sender.pub", "sender"):
        assert (
            keelmark.error("pack", "verify", pack, "--allowed-signers", tmp_path / path)
            == "BAD_ALLOWED_SIGNERS"
        )
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert keelmark.error("pack", "verify", pack) == "SSH_KEYGEN_MISSING"
    redo_manifests(pack, "Pack-Version: 1", "Pack-Version: 2")
    assert keelmark.error("pack", "verify", pack) == "FORMAT_TOO_NEW"


def test_the_commands_on_the_page_and_in_the_manual_check_a_pack(pack, signers):
    on_page = html.unescape(
        re.findall("<pre>(.*?)</pre>", (pack / "data/index.html").read_text(), re.DOTALL)[-1]
    )
    assert on_page.strip() in (Path(__file__).parents[2] / "docs/packs.md").read_text()
    script = on_page.replace("ALLOWED_SIGNERS", "../signers").replace("NAME", "sender@example.invalid")

    def run():
        return subprocess.run(
            ["sh", "-c", script], cwd=pack, capture_output=True, text=True
        ).stdout.splitlines()

    (only,) = run()
    assert only.startswith('Good "keelmark-pack" signature for sender@example.invalid')
    write(pack, {"data/pack.json": "{}", "data/extra": ""})
    assert run()[:2] == ["data/pack.json: FAILED", "data/extra"]


def archive_of(pack, suffix, *extra):
    """`extra` entries are a name with bytes, or with the text of a link."""
    entries = [*((f"pack/{name}", data) for name, data in files_in(pack).items()), *extra]
    path = pack.with_suffix(suffix)
    with zipfile.ZipFile(path, "w") if suffix == ".zip" else tarfile.open(path, "w:gz") as archive:
        for name, data in entries:
            if suffix == ".zip":
                entry = zipfile.ZipInfo(name)
                entry.external_attr = (0o120777 if isinstance(data, str) else 0o100644) << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
            elif isinstance(data, str):
                entry = tarfile.TarInfo(name)
                entry.type, entry.linkname = tarfile.SYMTYPE, data
                archive.addfile(entry)
            else:
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return path


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("suffix", [".zip", ".tgz"])
def test_an_archives_odd_entries_fail_it_and_land_nowhere(pack, temporary, suffix):
    assert verify_pack(archive_of(pack, suffix)).ok
    odd = [
        ("../escaped", b""),
        (f"{temporary}/absolute", b""),
        ("pack/data/link", str(temporary)),
        ("pack/data/pack.json", b"a second"),
        ("n" * 300, b""),
    ]
    result = verify_pack(archive_of(pack, suffix, *odd, ("pack/data/link/through", b""), ("beside", b"")))
    assert [problem.split()[3] for problem in result.problems] == [name for name, _ in odd]
    assert result.added == ("../beside", "data/link/through")
    assert os.listdir(temporary) == []


@pytest.mark.parametrize("suffix", [".zip", ".tgz"])
def test_an_archive_is_unpacked_under_limits(pack, keelmark, temporary, suffix, monkeypatch):
    archive = archive_of(pack, suffix, ("pack/data/zeros", bytes(3 << 20)))
    assert keelmark.error("pack", "verify", archive, "--max-size", "1MiB") == "PACK_TOO_LARGE"
    monkeypatch.setattr(archives, "MOST_ENTRIES", 5)
    assert keelmark.error("pack", "verify", archive) == "PACK_TOO_LARGE"
    assert os.listdir(temporary) == []


@pytest.mark.parametrize("suffix", [".zip", ".tgz"])
def test_an_archive_that_was_cut_short_or_damaged_fails(pack, keelmark, suffix):
    whole = (archive := archive_of(pack, suffix)).read_bytes()
    at = whole.index(b"data/index.html") + 500 if suffix == ".zip" else len(whole) // 2
    for data in (whole[:2], whole[:at], whole[:-4], whole[:at] + bytes(20) + whole[at + 20 :]):
        archive.write_bytes(data)
        assert "the archive is damaged" in keelmark("pack", "verify", archive, status=3).out


def test_a_pack_of_version_1_still_verifies():
    result = verify_pack(SAMPLES / "pack.zip", allowed_signers=SAMPLES / "allowed-signers")
    assert result.ok and result.signature.signer == "sample@example.invalid"
