"""A team's records folder, built and read without the code under test, and the servers around it."""

import io
import json
import multiprocessing
import re
from pathlib import Path
from urllib.parse import unquote

import yaml
from PIL import Image

from keelmark import find_records_root
from keelmark.core.clock import stamp
from support.trees import write

CANVAS = '## Quotes Library\n\n> "The rank feels wrong" — chat, 2026-01-02\n'
PROFILE_PAGE = """<body style="margin:0;font:32px sans-serif"><script>
const who = JSON.parse(localStorage.getItem("sf-qa-effective-address"));
document.body.style.background = "#" + who.effectiveAddress.slice(-6);
document.body.textContent = who.fixtureName;
</script>"""


def address(number):
    """Its last six digits are the colour of its profile page."""
    return f"0x{number:040x}"


def mer(number):
    return f"MER-{stamp()[:4]}-{number:03}"


def reply(percentile=90, **fields):
    return {
        "combined_score": 85.1,
        "og_score": 70,
        "nft_score": 0,
        "onchain_score": None,
        "overall_rank": 12,
        "overall_percentile": percentile,
        "total_ranked_wallets": 1000,
        "crowd_tier_display": "Devoted",
        "elite_tier_display": None,
        **fields,
    }


def colour_of(png):
    """As a number, from a corner that no text reaches."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    return int.from_bytes(bytes(picture.getpixel((picture.width - 1, picture.height - 1))))


def at_once(count, action):
    """Run `action` in that many processes, released together. True if it raised in none."""
    context = multiprocessing.get_context("fork")
    start = context.Barrier(count)
    processes = [context.Process(target=lambda: (start.wait(), action())) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return all(process.exitcode == 0 for process in processes)


class Team:
    def __init__(self, project):
        self.project = Path(project)
        self.path = self.project / "grimoires/keeper"
        self.timeline = self.path / "timeline"
        self.events = self.project / "grimoires/loa/a2a/events"
        self.wallets = {}
        self.path.mkdir(parents=True)

    @property
    def root(self):
        return find_records_root(self.project)

    def add(self, alias, number, percentile=90, *, canvas=CANVAS, **fields):
        self.wallets[alias] = address(number)
        listing = yaml.safe_dump({"wallets": self.wallets}, sort_keys=False)
        scores = json.dumps(reply(percentile, **fields))
        write(self.path, {"wallets.yaml": listing, f"scores/{address(number)}.json": scores})
        if canvas is not None:
            write(self.path, {f"canvas/{alias}-canvas.md": canvas})

    def text(self, number):
        return (self.timeline / f"{mer(number)}.md").read_text()

    def front(self, number):
        return yaml.safe_load(self.text(number).split("---")[1])

    def section(self, number, heading):
        return re.search(rf"^## {heading}.*?\n(.*?)(?=^## |\Z)", self.text(number), re.S | re.M)[1].strip()

    def indexed(self):
        index = self.timeline / "INDEX.json"
        return [each["id"] for each in json.loads(index.read_text())["entries"]] if index.exists() else []

    def files(self):
        return sorted(path.stem for path in self.timeline.glob("MER-*.md"))

    def log(self, name):
        path = self.events / f"{name}.events.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def everything_written(self):
        return b"".join(path.read_bytes() for path in self.project.parent.rglob("*") if path.is_file())


class FakeSupabase:
    """Supabase has no packaged server. This answers as its storage API does: errors are HTTP 400."""

    TOKEN = "upload-only-token-0123456789"

    def __init__(self, largest=1 << 20):
        self.objects, self.largest = {}, largest

    def __call__(self, request):
        bucket, _, key = unquote(re.sub("^/storage/v1/object/(public/)?", "", request.path)).partition("/")
        if bucket != "snapshots":
            return self.error(404, "Bucket not found", "Bucket not found")
        if request.method == "GET":
            return (
                (200, self.objects[key]) if key in self.objects else self.error(404, "not_found", "No object")
            )
        if (sent := request.headers["Authorization"]) != f"Bearer {self.TOKEN}":
            return self.error(403, "Unauthorized", f"{sent[7:]} may not write")
        if not re.fullmatch(r"[\w/!.*'() &$@=;:+,?-]+", key, re.ASCII):
            return self.error(400, "InvalidKey", f"Invalid key: {key}")
        if len(request.body) > self.largest:
            return self.error(413, "Payload too large", "The object exceeded the maximum allowed size")
        if key in self.objects and request.headers["x-upsert"] != "true":
            return self.error(409, "Duplicate", "The resource already exists")
        self.objects[key] = request.body
        return 200, {"Key": f"{bucket}/{key}"}

    @staticmethod
    def error(status, name, message):
        return 400, {"statusCode": str(status), "error": name, "message": message}
