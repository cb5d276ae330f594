"""`kop ledger` on a cluster."""

from typing import Any

from kop.cli.ledger_checks import show_report
from kop.cli.ledger_views import absence_text, print_items, print_ledgers
from kop.cli.options import CommandError
from kop.cli.output import counted, progress
from kop.config import Settings
from kop.direct.location import Location
from kop.ledger.chain import LedgerInfo
from kop.names import TopicNames
from kop.offline.cluster import ClusterSurvey
from kop.offline.directory import StoredPartition
from kop.offline.survey import Finding, Report, tally


def select(survey: ClusterSurvey, names: TopicNames, topic: str | None, index: int | None) -> list[StoredPartition]:
    found = survey.partitions(names, None if topic is None else names.parse(topic), index)
    if not found and (topic, index) != (None, None):
        raise CommandError(absence_text(survey.location.where, topic, index))
    return found


def show_ledgers(settings: Settings, topic: str | None, index: int | None, as_json: bool) -> None:
    survey, names = ClusterSurvey(Location.of(settings)), TopicNames(settings)
    print_ledgers(select(survey, names, topic, index), names, _ledger_fields, as_json)


def show_entries(
    settings: Settings, topic: str, index: int | None, wanted: range, with_records: bool, as_json: bool
) -> None:
    survey = ClusterSurvey(Location.of(settings))
    partitions = select(survey, TopicNames(settings), topic, index)
    if not print_items(survey.scan, partitions, wanted, with_records, as_json, in_cluster=True):
        raise CommandError("Some of these entries are damaged in every copy.")


def verify_cluster(settings: Settings, topic: str | None, index: int | None, as_json: bool) -> None:
    survey, names, report = ClusterSurvey(Location.of(settings)), TopicNames(settings), Report()
    ledgers = [(each, ledger) for each in select(survey, names, topic, index) for ledger in each.chain.ledgers]
    with progress("Verifying", sum(ledger.length for _, ledger in ledgers)) as advance:
        for partition, ledger in ledgers:
            found = tally(survey.scan(partition, ledger), report, advance)
            report.findings += [Finding(damage, partition, ledger) for damage in found]
    show_report(report, names, as_json)
    fail_on_damage(report)


def fail_on_damage(report: Report) -> None:
    if report.serious:
        raise CommandError(f"Found no whole copy in {counted(len(report.serious), 'place')}.")


def _ledger_fields(_partition: StoredPartition, ledger: LedgerInfo) -> dict[str, Any]:
    state = "sealed" if ledger.sealed else "open"
    if ledger.offloaded is not None:
        state = "copied" if ledger.has_first_copy else "offloaded"
    return {
        "ledger": ledger.ledger_id,
        "epoch": ledger.epoch,
        "first_offset": ledger.first_offset,
        "end_offset": ledger.end_offset,
        "bytes": ledger.length,
        "state": state,
    }
