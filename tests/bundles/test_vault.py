import json

import pytest

from bundles.kit import apply, code, create, refusal, replace, sha, vault_bundle
from keelmark import inspect_bundle
from support.trees import write

MANIFEST, COUNTER = ".raw/.manifest.json", ".vault-meta/address-counter.txt"
PAGE = "---\ntitle: Tea\n---\n"


@pytest.mark.parametrize(
    ("kind", "allowed", "refused"),
    [
        ("save", ["wiki/a/b.txt"], ["wiki", "wikis/a", ".raw/a"]),
        ("autoresearch", ["wiki/a", ".raw/b/c"], ["inbox/a"]),
        ("base", ["wiki/a.base", "wiki/x/a.base"], ["wiki/a.md", "wiki/abase"]),
        ("canvas", ["wiki/canvases/x/a.canvas", "wiki/canvases/index.md"], ["wiki/a.canvas"]),
        ("capture", [".raw/captured/a"], [".raw/captured/x/a", ".raw/a"]),
        ("configuration", [".vault-meta/mode.json"], [".vault-meta/other.json"]),
        ("migration", [".gitignore", MANIFEST, ".obsidian/graph.json"], [".vault-meta/legacy-pages.txt"]),
        ("setup", [COUNTER, MANIFEST, "wiki/meta/ledgers/claim-ledger.json"], ["wiki/other.md"]),
    ],
)
def test_scopes(root, kind, allowed, refused):
    assert inspect_bundle(root, vault_bundle(kind, *(create(path, "{}") for path in allowed)))["valid"]
    for path in refused:
        assert code(root, vault_bundle(kind, create(path, "{}"))) == "WRITE_SCOPE_VIOLATION", path


FOLD = [create("wiki/index.md"), create("wiki/log.md"), create("wiki/folds/a.md")]


@pytest.mark.parametrize(
    ("expected", "kind", "writes"),
    [
        ("WRITE_SCOPE_VIOLATION", "fold", FOLD[:2]),
        ("WRITE_SCOPE_VIOLATION", "fold", [*FOLD, create("wiki/folds/b.md")]),
        ("WRITE_SCOPE_VIOLATION", "capture", [replace(".raw/captured/a")]),
        ("RAW_IS_CREATE_ONLY", "ingest", [replace(".raw/a")]),
        ("MANAGED_METADATA_COLLISION", "migration", [create(COUNTER)]),
        ("RESERVED_WRITE_PATH", "save", [create(".vault-meta/locks/a")]),
        ("RESERVED_WRITE_PATH", "save", [create(".vault-meta/mutation.lock")]),
        ("UNPORTABLE_WRITE_PATH", "save", [create("wiki/Nul.md")]),
        ("UNPORTABLE_WRITE_PATH", "save", [create("wiki/dot./a")]),
        ("INVALID_JSON", "save", [create("wiki/a.JSON", "NaN")]),
        ("INVALID_MARKDOWN", "save", [create("wiki/a.md", "---\r\nopen: 1\r\n")]),
        ("INVALID_BUNDLE", "save", [{"path": "wiki/a", "mode": "create", "content_base64": ""}]),
    ],
)
def test_refusals(root, expected, kind, writes):
    assert code(root, vault_bundle(kind, *writes)) == expected


def ingest(*pages, **request):
    requests = [{"path": page["path"], **request} for page in pages]
    return vault_bundle("ingest", *pages, address_requests=requests, source_manifest_updates={"s": {"n": 2}})


def test_addresses_continue_and_are_reused(root):
    manifest = {
        "version": 1,
        "x": 1,
        "sources": {"s": {"m": 1}},
        "address_map": {"wiki/known.md": "c-000007"},
    }
    write(root, {MANIFEST: json.dumps(manifest), COUNTER: "\ufeff41\r\n", "draft": "---\r\n---\r\n"})
    from_file = {
        "path": "wiki/new.md",
        "mode": "create",
        "content_file": "draft",
        "sha256": sha("---\r\n---\r\n"),
    }
    known = "---\ntitle: T\naddress: c-000007\n---\n"
    change = ingest(from_file, create("wiki/known.md", known), prefix="l")
    expected = {MANIFEST: sha((root / MANIFEST).read_bytes()), COUNTER: sha((root / COUNTER).read_bytes())}
    result = apply(root, change)

    manifest["sources"]["s"] = {"n": 2}
    manifest["address_map"]["wiki/new.md"] = "l-000041"
    writes = [
        create("wiki/new.md", "---\r\naddress: l-000041\r\n---\r\n"),
        create("wiki/known.md", known),
        replace(COUNTER, "42\n"),
        replace(MANIFEST, json.dumps(manifest, sort_keys=True, indent=2) + "\n"),
    ]
    assert [(root / each["path"]).read_bytes().decode() for each in writes] == [
        each["content"] for each in writes
    ]
    expanded = change | {"writes": writes, "expected_hashes": change["expected_hashes"] | expected}
    assert result["expanded_bundle_sha256"] == sha(
        json.dumps(expanded, sort_keys=True, separators=(",", ":"))
    )


@pytest.mark.parametrize(
    ("expected", "status", "files", "page", "request_"),
    [
        ("ADDRESS_MISMATCH", 75, {}, create("wiki/a.md", "---\naddress: c-000009\n---\n"), {}),
        ("CONTENT_HASH_MISMATCH", 1, {}, create("wiki/a.md", PAGE, sha256=sha("")), {}),
        ("INVALID_ADDRESS_REQUEST", 1, {}, None, {"prefix": "x"}),
        ("INVALID_ADDRESS_REQUEST", 1, {}, None, {"path": "wiki/other.md"}),
        ("ADDRESS_SPACE_EXHAUSTED", 1, {COUNTER: "1000000"}, None, {}),
        ("INVALID_ADDRESS_COUNTER", 1, {COUNTER: "seven"}, None, {}),
        ("INVALID_ADDRESS_COUNTER", 1, {MANIFEST: '{"address_map": {"wiki/b.md": "c-000001"}}'}, None, {}),
        ("INVALID_SOURCE_MANIFEST", 1, {MANIFEST: '{"sources": []}'}, None, {}),
        ("INVALID_SOURCE_MANIFEST", 1, {MANIFEST: "{"}, None, {}),
    ],
)
def test_refused_requests(root, expected, status, files, page, request_):
    write(root, files)
    error = refusal(inspect_bundle, root, ingest(page or create("wiki/a.md", PAGE), **request_))
    assert (error.code, error.exit_status) == (expected, status)
