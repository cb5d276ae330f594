"""Runs a check or a repair of a data directory, and tells what came of it."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from kop.cli.ledger_views import damage_fields, loss_text, place_text, select
from kop.cli.options import CommandError
from kop.cli.output import counted, print_json, progress, say
from kop.config import Settings
from kop.names import TopicNames
from kop.offline.damage import Remedy
from kop.offline.directory import DataDirectory, StoredPartition
from kop.offline.repair import RepairPlan, locked
from kop.offline.survey import Finding, Report, Survey, without_stale_findings

_BEYOND_REPAIR = "The metadata is damaged, which no repair can undo: restore the directory from a copy."
_BLIND_SPOT = "Writes that were in the damaged part of the journal and in no ledger file cannot be named."


def verify_directory(settings: Settings, topic: str | None, index: int | None, as_json: bool) -> None:
    directory, names = DataDirectory(settings.data_directory), TopicNames(settings)
    partitions = select(directory, names, topic, index)
    report = without_stale_findings(_check(Survey(directory), partitions), directory)
    show_report(report, names, as_json)
    fail_on_damage(report)


def show_report(report: Report, names: TopicNames, as_json: bool) -> None:
    if as_json:
        print_json(report_fields(report, names))
    else:
        print_report(report, names)


def fail_on_damage(report: Report) -> None:
    if any(finding.damage.remedy is Remedy.RESTORE for finding in report.findings):
        raise CommandError(_BEYOND_REPAIR)
    if report.serious:
        raise CommandError(
            f"Found damage in {counted(len(report.serious), 'place')}; `kop ledger repair` shows a plan."
        )


def repair_directory(settings: Settings, confirmed: bool, as_json: bool) -> None:
    names = TopicNames(settings)
    with locked(settings.data_directory):
        survey = Survey(DataDirectory(settings.data_directory))
        report = _check(survey, survey.directory.partitions)
        plan = RepairPlan(survey, report)
        steps = _steps(plan, survey, names) if report.serious and not plan.obstacles else []
        fields = report_fields(report, names) | {"plan": steps}
        if not as_json:
            print_report(report, names)
            _print_plan(steps)
        kept = None
        if steps and confirmed:
            with progress("Repairing", plan.size) as advance:
                kept = plan.carry_out(json.dumps(fields, indent=2).encode(), advance)
    if as_json:
        print_json(fields | {"repaired": kept is not None, "kept_in": kept and str(kept)})
    elif kept:
        say(f"Repaired. What was removed is in {str(kept)!r}, with this report. Start the broker.")
    if plan.obstacles:
        raise CommandError(_BEYOND_REPAIR)
    if steps and not confirmed:
        raise CommandError("Nothing has changed: add --yes to carry out this plan.")


def _check(survey: Survey, partitions: Sequence[StoredPartition]) -> Report:
    size = sum(survey.size_of(ledger) for partition in partitions for ledger in partition.chain.ledgers)
    with progress("Verifying", size) as advance:
        return survey.check(partitions, advance)


def _steps(plan: RepairPlan, survey: Survey, names: TopicNames) -> list[str]:
    steps = [f"Copy the metadata, and all that is to be removed, into {str(survey.directory.path / 'repairs')!r}."]
    steps += [
        f"Replace ledger {ledger.ledger_id} of {_name(partition, names)} with one that has its whole entries, "
        "at the same offsets, and no records at the lost ones."
        for partition, ledger in plan.replaced
    ]
    if plan.retires_journal:
        ledgers = counted(len(plan.completed), "open ledger")
        steps.append(f"Complete {ledgers} from what is left of the journal, and remove the journal.")
        if survey.journal.has_blind_spot:
            steps[-1] += f" {_BLIND_SPOT}"
    return steps


def report_fields(report: Report, names: TopicNames) -> dict[str, Any]:
    def fields(finding: Finding) -> dict[str, Any]:
        damage, partition, ledger = finding
        return {
            "topic": partition and names.shortest(partition.topic),
            "partition": partition and partition.index,
            "ledger": ledger and ledger.ledger_id,
        } | damage_fields(damage, partition)

    return {
        "checked": {
            "ledgers": report.ledgers,
            "entries": report.entries,
            "records": report.records,
            "bytes": report.size,
        },
        "offloaded_ledgers": report.offloaded,
        "damage": [fields(each) for each in report.serious],
        "notes": [fields(each) for each in report.findings if each.damage.remedy is Remedy.NONE_NEEDED],
    }


def print_report(report: Report, names: TopicNames) -> None:
    for damage, partition, ledger in report.findings:
        is_harmless = damage.remedy is Remedy.NONE_NEEDED
        say(f"{'Note on' if is_harmless else 'DAMAGE in'} {place_text(damage)}")
        say(f"  {damage.problem}")
        if not is_harmless and (ledger or damage.lost):
            where = f" in {_name(partition, names)}" if partition else ""
            say(f"  Offsets lost{where}: {loss_text(damage, partition)}")
    whole = f"{counted(report.entries, 'whole entry', 'whole entries')} with {counted(report.records, 'record')}"
    say(f"Checked {counted(report.ledgers, 'ledger')}: {whole}{'' if report.serious else ', and no damage'}.")
    if report.offloaded:
        say(f"Not checked: {counted(report.offloaded, 'ledger')} in S3.")


def _print_plan(steps: Sequence[str]) -> None:
    if steps:
        say()
        say("The plan:")
    for number, step in enumerate(steps, 1):
        say(f"  {number}. {step}")
    sys.stdout.flush()


def _name(partition: StoredPartition, names: TopicNames) -> str:
    return f"partition {partition.index} of {names.shortest(partition.topic)!r}"
