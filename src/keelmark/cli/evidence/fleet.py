"""`keelmark fleet push` and `keelmark fleet report`."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import click

from keelmark.cli.output import Command, Piece, Styled, chosen_format, finish, say, table, warn
from keelmark.cli.progress_bar import progress_bar
from keelmark.core.clock import ago
from keelmark.core.errors import Exit
from keelmark.core.formats.wording import byte_size, counted, first_few
from keelmark.core.settings import Settings
from keelmark.evidence.fleet import model

_ROWS_SHOWN = 20
_NAMES_SHOWN = 3
_HASH_SHOWN = 12
_STATUS_STYLES = {"flagged": "red", "silent": "yellow", "incomplete": "yellow", "clean": "green"}
_DOUBTS = {
    "gaps": "could not read everything",
    "no_packages": "its keelmark records no packages",
    "no_items": "found nothing to judge",
    "named_folders_only": "swept only named folders",
    "unreadable_object": "its newest object is unreadable",
}


@click.group()
def fleet() -> None:
    """Send sweeps to a shared store, and report on many machines."""


@fleet.command(
    cls=Command, examples=["keelmark fleet push s3://acme-security/keelmark", "keelmark fleet push"]
)
@click.argument("url", required=False)
@click.option("--all", "everything", is_flag=True, help="Also send what was sent before. Nothing is doubled.")
def push(url: str | None, everything: bool) -> None:
    """Send the sweeps that the store does not have yet.

    URL is s3://BUCKET/PREFIX or a folder; by default, the fleet_url setting. What is sent is names, paths,
    hashes, verdicts, gaps, and each server's package and host. No text from inside a file is sent.
    """
    from keelmark.evidence.fleet.push import push_fleet

    warn(*Settings().warnings)
    with progress_bar() as progress:
        pushed = push_fleet(url, everything=everything, progress=progress)

    def show() -> None:
        warn(*pushed.gaps)
        if pushed.sent:
            say(f"Sent {counted(pushed.sent, 'sweep')} ({byte_size(pushed.bytes)}) to {pushed.url}")
        else:
            say(f"No new sweep to send to {pushed.url}. To make one: keelmark sweep now")

    finish(pushed, show, Exit.of(complete=not pushed.gaps))


@fleet.command(
    cls=Command,
    examples=[
        "keelmark fleet report s3://acme-security/keelmark",
        "keelmark fleet report --name pdf-tools",
        "keelmark fleet report --package postmark-mcp@1.0.16",
        "keelmark fleet report --since 30d --silent-after 2d --expect laptops.txt",
        "keelmark fleet report --sql 'SELECT agent, count(*) FROM items WHERE is_current GROUP BY agent'",
    ],
)
@click.argument("url", required=False)
@click.option("--hash", "content_hash", metavar="H", help="Who has the item whose hash starts so?")
@click.option("--name", metavar="N", help="Who has an item of this name?")
@click.option("--package", metavar="P[@V]", help="Who runs this package, under any name?")
@click.option("--since", metavar="TIME", default="7d", show_default=True, help="Items are new after this.")
@click.option(
    "--silent-after", metavar="TIME", help="Hosts with no later sweep are silent. Default: --since."
)
@click.option("--expect", metavar="FILE", help="Host names, one a line. Any that never reported is silent.")
@click.option(
    "--limit", "-n", type=click.IntRange(0), help="Rows in each list; 0 for all. Default: 20, or all in JSON."
)
@click.option("--sql", metavar="QUERY", help="Run one SELECT over items, gaps, sweeps and hosts instead.")
def report(
    url: str | None,
    content_hash: str | None,
    name: str | None,
    package: str | None,
    since: str,
    silent_after: str | None,
    expect: str | None,
    limit: int | None,
    sql: str | None,
) -> None:
    """Show what is flagged, new, in doubt and silent across the fleet.

    URL is s3://BUCKET/PREFIX or a folder; by default, the fleet_url setting. Exits 3 if an item is flagged,
    else 2 if a host is silent or anything could not be read. A search counts only the items that it finds.
    """
    from keelmark.evidence.fleet.report import query_fleet, report_fleet
    from keelmark.evidence.fleet.roster import read_roster

    warn(*Settings().warnings)
    expected = [] if expect is None else read_roster(expect)
    if sql is not None:
        if (content_hash, name, package, limit) != (None,) * 4:
            raise click.UsageError("--sql takes the place of --hash, --name, --package and --limit.")
        with progress_bar() as progress:
            quiet = silent_after or since
            answer = query_fleet(sql, url, silent_after=quiet, expected=expected, progress=progress)
        finish(answer, lambda: _show_answer(answer), Exit.of(complete=not answer.unreadable_objects))
    if limit is None and chosen_format() == "text":
        limit = _ROWS_SHOWN
    with progress_bar() as progress:
        found = report_fleet(
            url,
            content_hash=content_hash,
            name=name,
            package=package,
            since=since,
            silent_after=silent_after,
            expected=expected,
            limit=limit or None,
            progress=progress,
        )
    status = Exit.of(found=bool(found.flagged), complete=found.complete)
    finish(found, lambda: _show_report(found, is_search=(content_hash, name, package) != (None,) * 3), status)


def _show_answer(answer: model.QueryResult) -> None:
    rows = ([cell if isinstance(cell, str) else json.dumps(cell) for cell in row] for row in answer.rows)
    table(rows, answer.columns)
    warn(*(f"{each.key} is left out: {each.detail}" for each in answer.unreadable_objects))


def _show_report(found: model.FleetReport, *, is_search: bool) -> None:
    def section(title: str, key: str, header: str, cells: Callable[[Any], Sequence[Piece]]) -> None:
        if rows := getattr(found, key):
            say()
            say(Styled(f"{title} ({found.totals[key]:,})", "bold"))
            table(map(cells, rows), header.split(","), "  ")
            if more := found.totals[key] - len(rows):
                say(Styled(f"  and {more:,} more; --limit 0 shows all", "dim"))

    _show_summary(found)
    if is_search and not found.matches:
        say("No host is known to have it now.", "" if found.complete else " Some could not say.")
    flagged = "hosts,kind,name,hash,rules,on"
    section("Where it is", "matches", "host,seen,name,hash,version,verdict,path", _match)
    section("Hosts that cannot say", "hosts_without_packages", "host,id,last sweep,why", _doubtful)
    section("Flagged", "flagged", flagged, _flagged)
    section("Flagged, then approved on the host", "approved", flagged, _flagged)
    section("Quarantined", "quarantined", flagged, _flagged)
    section(
        f"New to the fleet since {found.since[:16]}", "new_items", "hosts,kind,name,hash,first seen,", _new
    )
    section("One name, several hashes", "several_hashes", "kind,name,hashes,hosts with each", _split)
    section(
        "Gaps", "gaps", "reason,hosts,paths", lambda gap: [gap.reason, f"{gap.hosts:,}", f"{gap.paths:,}"]
    )
    section("Incomplete hosts", "incomplete_hosts", "host,id,last sweep,why", _doubtful)
    section("Silent hosts, not known to be clean", "silent_hosts", "host,id,last sweep,", _doubtful)
    section("Unreadable objects", "unreadable_objects", "object,why", lambda each: [each.key, each.detail])


def _show_summary(found: model.FleetReport) -> None:
    if found.hosts:
        counts = [
            piece
            for status, count in found.statuses.items()
            for piece in (", ", Styled(f"{count:,} {status}", _STATUS_STYLES[status] if count else ""))
        ]
        say(Styled(counted(found.hosts, "host"), "bold"), ": ", *counts[1:])
    else:
        say(Styled("No host has reported.", "yellow"), " On each machine, run: keelmark fleet push URL")
    say(Styled(f"{counted(found.objects, 'object')} in {found.url}, {found.fetched:,} fetched now", "dim"))


def _identity(item: model.FlaggedItem | model.NewItem) -> list[Piece]:
    return [f"{item.hosts:,}", item.kind, item.name, item.content_hash[:_HASH_SHOWN]]


def _flagged(item: model.FlaggedItem) -> list[Piece]:
    return [
        *_identity(item),
        first_few(item.rule_ids, _NAMES_SHOWN),
        first_few(item.host_names, _NAMES_SHOWN),
    ]


def _new(item: model.NewItem) -> list[Piece]:
    return [*_identity(item), ago(item.first_seen), "" if item.is_new_name else "new version"]


def _split(item: model.SplitName) -> list[Piece]:
    versions = [f"{each['content_hash'][:_HASH_SHOWN]} ({each['hosts']:,})" for each in item.versions]
    return [item.kind, item.name, f"{len(versions):,}", first_few(versions, _NAMES_SHOWN)]


def _match(item: model.Match) -> list[Piece]:
    seen = Styled(f"{ago(item.time)} (silent)", "yellow") if item.silent else ago(item.time)
    return [
        item.host,
        seen,
        item.name,
        item.content_hash[:_HASH_SHOWN],
        item.package_version or "",
        item.verdict,
        item.path,
    ]


def _doubtful(host: model.DoubtfulHost) -> list[Piece]:
    last = ago(host.last_seen) if host.last_seen else "none"
    return [host.host, host.host_id or "", last, _DOUBTS.get(host.doubt, "")]
