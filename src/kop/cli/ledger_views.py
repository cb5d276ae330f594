"""Shows what a data directory holds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from kop.cli.options import CommandError
from kop.cli.output import offsets_text, print_json, print_table, say, time_text
from kop.cli.record_text import record_fields
from kop.config import Settings
from kop.config.spelling import suggestion
from kop.ledger.chain import LedgerInfo, OffloadedCopy
from kop.ledger.local.files import LEDGER_HEADER_SIZE
from kop.ledger.offload.layout import url_of
from kop.names import TopicNames
from kop.offline.damage import Damage, Remedy
from kop.offline.directory import DataDirectory, StoredPartition
from kop.offline.ledger_scan import Entry, Scan
from kop.offline.survey import Survey
from kop.records import Record, iter_records
from kop.records.batch import CODEC_MASK, CONTROL, TRANSACTIONAL
from kop.records.pulsar.message import FROM_KAFKA, ValidMessage
from kop.records.pulsar.metadata import read_metadata

_CODECS = dict(enumerate(["none", "gzip", "snappy", "lz4", "zstd"]))
_PULSAR_CODECS = ("none", "lz4", "zlib", "zstd", "snappy")
_MARKERS = {b"\0\0": "abort", b"\0\1": "commit"}
_ENTRY_LINE = "{:>9}  {:>6}  {:>10}  {:>15}  {:>7}  {:>8}  {:<6}  {:<6}  {:<24}  {:<13}  {}"
_ENTRY_COLUMNS = "PARTITION LEDGER POSITION OFFSETS RECORDS BYTES FORMAT CODEC LATEST KIND PRODUCER/EPOCH/SEQUENCE"
_SEE_VERIFY = "`kop ledger verify` reports all of the damage."


def select(directory: DataDirectory, names: TopicNames, topic: str | None, index: int | None) -> list[StoredPartition]:
    name = None if topic is None else names.parse(topic)
    found = [each for each in directory.partitions if name in (None, each.topic) and index in (None, each.index)]
    if not found and (topic, index) != (None, None) and directory.metadata_is_whole:
        others = {names.shortest(each.topic) for each in directory.partitions}
        meant = suggestion(topic, others) if topic and topic not in others else None
        advice = f" Did you mean {meant!r}?" if meant else ""
        raise CommandError(absence_text(repr(str(directory.path)), topic, index) + advice)
    return found


def absence_text(where: str, topic: str | None, index: int | None) -> str:
    what = "" if index is None else f"partition {index} of "
    return f"{where} holds no {what}topic{f' {topic!r}' if topic else ''}."


def damage_fields(damage: Damage, partition: StoredPartition | None) -> dict[str, Any]:
    lost = _still_wanted(damage, partition).lost
    return {
        "file": str(damage.file),
        "position": damage.position,
        "bytes": damage.size,
        "problem": damage.problem,
        "lost_offsets": {"first": lost.start, "last": lost.stop - 1} if lost else None,
        "more_may_be_lost": damage.more_may_be_lost,
        "remedy": damage.remedy,
    }


def loss_text(damage: Damage, partition: StoredPartition | None) -> str:
    lost = _still_wanted(damage, partition).lost
    if damage.more_may_be_lost:
        return f"{offsets_text(lost)}, and any after" if lost else f"any from {lost.start} on"
    return offsets_text(lost) if lost else "none"


def place_text(damage: Damage) -> str:
    return repr(str(damage.file)) + ("" if damage.position is None else f" at position {damage.position}")


def show_ledgers(settings: Settings, topic: str | None, index: int | None, as_json: bool) -> None:
    directory, names = DataDirectory(settings.data_directory), TopicNames(settings)
    print_ledgers(select(directory, names, topic, index), names, partial(_ledger_fields, directory), as_json)
    _require_whole_metadata(directory)


def print_ledgers(
    selected: Sequence[StoredPartition],
    names: TopicNames,
    describe: Callable[[StoredPartition, LedgerInfo], dict[str, Any]],
    as_json: bool,
) -> None:
    partitions = [
        {
            "topic": names.shortest(each.topic),
            "topic_id": each.topic_id,
            "partition": each.index,
            "start_offset": each.chain.start_offset,
            "ledgers": [describe(each, ledger) for ledger in each.chain.ledgers],
        }
        for each in selected
    ]
    if as_json:
        print_json(partitions)
    else:
        columns = ("topic", "partition", "ledger", "epoch", "first", "end", "bytes", "state")
        print_table(columns, (row for partition in partitions for row in _ledger_rows(partition)))


def show_entries(
    settings: Settings, topic: str, index: int | None, wanted: range, with_records: bool, as_json: bool
) -> None:
    directory = DataDirectory(settings.data_directory)
    partitions = select(directory, TopicNames(settings), topic, index)
    is_whole = print_items(Survey(directory).scan, partitions, wanted, with_records, as_json, in_cluster=False)
    _require_whole_metadata(directory)
    if not is_whole:
        raise CommandError(f"Some of these entries are damaged; {_SEE_VERIFY}")


def print_items(
    scan: Scan,
    partitions: Sequence[StoredPartition],
    wanted: range,
    with_records: bool,
    as_json: bool,
    *,
    in_cluster: bool,
) -> bool:
    """Returns whether they are all whole. A cluster's scan reads S3 too, and its ledgers have no header."""
    is_damaged, header_size = False, 0 if in_cluster else LEDGER_HEADER_SIZE
    if not as_json:
        say(_ENTRY_LINE.format(*_ENTRY_COLUMNS.split()))
    for partition in partitions:
        shown = range(max(wanted.start, partition.chain.start_offset), wanted.stop)
        if not in_cluster:
            _note_offloaded(partition, shown, as_json)
        for ledger, item in _items_within(scan, partition, shown):
            place = {"partition": partition.index, "ledger": ledger.ledger_id}
            if isinstance(item, Entry):
                records = [each for each in iter_records(item.batch) if each.offset in shown] if with_records else None
                _print_entry(place | _entry_fields(item, header_size), records, as_json)
            elif item.remedy is not Remedy.NONE_NEEDED:
                is_damaged = True
                if as_json:
                    print_json(place | {"kind": "damage"} | damage_fields(item, partition))
                else:
                    say(f"DAMAGE in {place_text(item)}. {item.problem} Offsets lost: {loss_text(item, partition)}.")
    return not is_damaged


def _still_wanted(damage: Damage, partition: StoredPartition | None) -> Damage:
    """Offsets before the start of the log had been deleted anyway."""
    start = max(damage.lost.start, partition.chain.start_offset if partition else 0)
    return replace(damage, lost=range(start, damage.lost.stop))


def _require_whole_metadata(directory: DataDirectory) -> None:
    if not directory.metadata_is_whole:
        raise CommandError(f"The metadata is damaged, so this may be incomplete; {_SEE_VERIFY}")


def _ledger_fields(directory: DataDirectory, partition: StoredPartition, ledger: LedgerInfo) -> dict[str, Any]:
    path = directory.files.path(ledger.ledger_id)
    try:
        size, state = path.stat().st_size, "sealed" if ledger.sealed else "open"
    except FileNotFoundError:
        size, state = None, "missing"
    if ledger.offloaded is not None:
        size, state = size or ledger.length, "offloaded" if size is None else "copied"
    return {
        "ledger": ledger.ledger_id,
        "epoch": ledger.epoch,
        "first_offset": ledger.first_offset,
        "end_offset": ledger.end_offset if ledger.sealed else max(ledger.end_offset, partition.witnessed_end),
        "bytes": size,
        "state": state,
        "file": str(path) if ledger.offloaded is None or ledger.has_first_copy else _objects_url(ledger.offloaded),
    }


def _objects_url(copy: OffloadedCopy) -> str:
    return url_of(copy, f"{copy.prefix}/")


def _note_offloaded(partition: StoredPartition, wanted: range, as_json: bool) -> None:
    for ledger in partition.chain.ledgers:
        offsets = range(max(ledger.first_offset, wanted.start), min(ledger.end_offset, wanted.stop))
        if offsets and ledger.offloaded is not None and not ledger.has_first_copy:
            url = _objects_url(ledger.offloaded)
            if as_json:
                place = {"partition": partition.index, "ledger": ledger.ledger_id, "kind": "offloaded", "file": url}
                print_json(place | {"first_offset": offsets.start, "last_offset": offsets.stop - 1})
            else:
                say(f"Not shown: offsets {offsets_text(offsets)} of partition {partition.index} are in {url!r}.")


def _ledger_rows(partition: dict[str, Any]) -> Iterator[list[object]]:
    name, start = [partition["topic"], partition["partition"]], partition["start_offset"]
    for ledger in partition["ledgers"]:
        yield [*name, *(value for key, value in ledger.items() if key != "file")]
    if not partition["ledgers"]:
        yield [*name, None, None, start, start, 0, "empty"]


def _items_within(scan: Scan, partition: StoredPartition, wanted: range) -> Iterator[tuple[LedgerInfo, Entry | Damage]]:
    for ledger in partition.chain.ledgers:
        if ledger.first_offset >= wanted.stop or (ledger.sealed and ledger.end_offset <= wanted.start):
            continue
        for item in scan(partition, ledger):
            offsets = item.offsets if isinstance(item, Entry) else item.lost
            if offsets and offsets.start >= wanted.stop:
                return
            if not offsets or offsets.stop > wanted.start:
                yield ledger, item


def _kind(entry: Entry) -> str:
    if entry.header.record_count == 0:
        return "empty"
    if entry.header.attributes & CONTROL:
        return _MARKERS.get((next(iter_records(entry.batch)).key or b"")[2:4], "control")
    return "transactional" if entry.header.attributes & TRANSACTIONAL else "data"


def _entry_fields(entry: Entry, header_size: int) -> dict[str, Any]:
    header = entry.header
    return {
        "kind": _kind(entry),
        "format": "kafka",
        "position": header_size + entry.position,
        "bytes": len(entry.frame),
        "first_offset": entry.offsets.start,
        "last_offset": entry.offsets.stop - 1,
        "record_count": header.record_count,
        "codec": _CODECS.get(header.attributes & CODEC_MASK, "unknown"),
        "max_timestamp": header.max_timestamp,
        "append_timestamp": entry.append_ms,
        "leader_epoch": header.leader_epoch,
        "producer_id": header.producer_id,
        "producer_epoch": header.producer_epoch,
        "base_sequence": header.base_sequence,
    } | ({} if entry.message is None else _pulsar_fields(entry.message))


def _pulsar_fields(message: ValidMessage) -> dict[str, Any]:
    metadata = read_metadata(message.body)
    fields: dict[str, Any] = {"format": "pulsar", "codec": _PULSAR_CODECS[metadata.compression]}
    if message.flags & FROM_KAFKA:
        return fields
    if message.chunk_count > 1:
        fields |= {"kind": "chunk", "chunk_id": message.chunk_id, "chunk_count": message.chunk_count}
    elif metadata.is_encrypted:
        fields["kind"] = "encrypted"
    return fields | {
        "producer_name": message.producer_name,
        "sequence_id": message.sequence_id,
        "publish_timestamp": metadata.publish_time,
    }


def _producer_text(fields: dict[str, Any]) -> str:
    if "producer_name" in fields:
        return "{producer_name!r}/-/{sequence_id}".format(**fields)
    return "{producer_id}/{producer_epoch}/{base_sequence}".format(**fields) if fields["producer_id"] >= 0 else "-"


def _print_entry(fields: dict[str, Any], records: list[Record] | None, as_json: bool) -> None:
    if as_json:
        print_json(fields if records is None else fields | {"records": list(map(_record_fields, records))})
        return
    producer = _producer_text(fields)
    offsets = offsets_text(range(fields["first_offset"], fields["last_offset"] + 1))
    place = (fields[name] for name in ("partition", "ledger", "position"))
    batch = (fields[name] for name in ("record_count", "bytes", "format", "codec"))
    say(_ENTRY_LINE.format(*place, offsets, *batch, time_text(fields["max_timestamp"]), fields["kind"], producer))
    for record in records or ():
        headers = "".join(f" header {_quoted(key)}={_quoted(value)}" for key, value in record.headers)
        content = f"key {_quoted(record.key)} value {_quoted(record.value)}{headers}"
        say(f"{record.offset:>46}  {time_text(record.timestamp)}  {content}")


def _record_fields(record: Record) -> dict[str, object]:
    place = {"offset": record.offset, "timestamp": record.timestamp}
    return place | record_fields(record.key, record.value, record.headers)


def _quoted(data: bytes | None) -> str:
    try:
        return "null" if data is None else repr(data.decode())
    except UnicodeDecodeError:
        return repr(data)
