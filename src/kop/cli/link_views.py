"""A link's status, and the report of a promotion, for people."""

from typing import Any

from kop.cli.output import counted, print_table, say, time_text


def print_status(link: dict[str, Any], *, by_partition: bool) -> None:
    lag = "unknown" if link["lag"] is None else f"{link['lag']:,}"
    say(f"The link {link['name']!r} from {link['source']['bootstrapServers']} is {link['state']}. Lag: {lag}.")
    if link["problem"]:
        say(f"{link['problem']} {_last_seen(link)}")
    say()
    mirrors = link["mirrors"]
    if by_partition:
        keys = ("partition", "endOffset", "sourceEndOffset", "lag", "missed", "problem")
        rows = ((each["topic"], *(row[key] for key in keys)) for each in mirrors for row in each["partitions"])
        print_table(("topic", "partition", "end", "source end", "lag", "missed", "problem"), rows)
    else:
        print_table(
            ("topic", "state", "lag", "missed", "problem"),
            ((each["topic"], each["state"], each["lag"], _sum([each], "missed"), each["problem"]) for each in mirrors),
        )
    say()
    say(f"The offsets of {counted(link['copiedGroups'], 'group')} follow.")
    for group in link["liveGroups"]:
        say(f"The group {group!r} is in use here, so its offsets are left alone.")
    _print_skipped(link)
    for each in mirrors:
        if doubtful := _sum([each], "doubtfulTransactions"):
            say(f"Readers of {each['topic']!r} may wait for the abort of {counted(doubtful, 'doubtful transaction')}.")
        for name, reason in each["ignoredSettings"].items():
            say(f"The setting {name!r} of {each['topic']!r} is not copied. {reason}")


def print_release(report: dict[str, Any]) -> None:
    topics = report["topics"]
    _print_skipped(report)
    if not topics:
        say("No topic was still read-only.")
        return
    keys = ("partition", "endOffset", "sourceEndOffset", "missing", "abortedTransactions")
    rows = ((each["topic"], *(row[key] for key in keys)) for each in topics for row in each["partitions"])
    print_table(("topic", "partition", "end", "source end", "missing", "aborted transactions"), rows)
    say()
    say(f"{counted(len(topics), 'topic')} can now be written to.")
    if missing := _sum(topics, "missing"):
        say(f"The source has {counted(missing, 'offset')} that will not be copied.")
    if missed := _sum(topics, "missed"):
        say(f"The source had deleted {counted(missed, 'offset')} before they could be copied.")
    if not report["sourceReached"] or any(row["missing"] is None for each in topics for row in each["partitions"]):
        say(f"The source's present ends are not all known, so more may be missing. {_last_seen(report)}")


def _print_skipped(answer: dict[str, Any]) -> None:
    for each in answer["skipped"]:
        say(f"The topic {each['topic']!r} is not copied. {each['reason']}")


def _sum(topics: list[dict[str, Any]], key: str) -> int:
    return sum(row[key] or 0 for each in topics for row in each["partitions"])


def _last_seen(answer: dict[str, Any]) -> str:
    if answer["sourceSeenAt"] is None:
        return "The source has not been heard from."
    return f"The source was last heard from at {time_text(answer['sourceSeenAt'])}."
