"""Every parser that kop has written for itself: its name here, the function, its errors, its target and its seeds."""

from kop.broker.peers.channel import Channel
from kop.broker.topic_config import TopicConfig
from kop.cli.record_text import parse_json
from kop.config import load_settings
from kop.coordinator import schemas
from kop.coordinator.consumer_schemas import unpack_consumer_value
from kop.coordinator.groups import classic_payloads
from kop.coordinator.transactions import state
from kop.errors import (
    AuthenticationError,
    BatchTooLargeError,
    ConfigError,
    CorruptBatchError,
    DamageError,
    InvalidBatchError,
    InvalidTimestampError,
    InvalidTopicError,
    MalformedError,
    NewerFormatError,
)
from kop.ledger.batches import small_batches
from kop.ledger.bookkeeper import wire
from kop.ledger.bookkeeper.metadata import LedgerMetadata, rpc_address
from kop.ledger.bookkeeper.pieces import piece_in
from kop.ledger.catalog import unpack_catalog
from kop.ledger.durable_cursors import unpack_cursor
from kop.ledger.entry import EntryScanner
from kop.ledger.index import LedgerIndex
from kop.ledger.local.files import LedgerFiles
from kop.ledger.local.journal import Journal
from kop.ledger.local.manifest import ManifestFile
from kop.ledger.local.state import LedgerState
from kop.ledger.offload.layout import check_header
from kop.ledger.tips import unpack_page
from kop.metadata.zookeeper import layout
from kop.names import TopicNames
from kop.partition.snapshots import unpack_snapshot
from kop.protocol.inbox import Inbox
from kop.protocol.kafka.apis import fetch, produce
from kop.protocol.kafka.codec import Messages
from kop.protocol.kafka.dispatch import begin_request
from kop.protocol.pulsar.codec import decode
from kop.protocol.pulsar.error_codes import RefusedError
from kop.protocol.pulsar.targets import parse_target
from kop.records import codecs, validate_batch
from kop.records.foreign import import_batches
from kop.records.pulsar.codecs import inflate
from kop.records.pulsar.validation import validate_message
from kop.records.survey import skim_usual_records
from kop.security import jwks, scram_users
from kop.security.acl_hosts import read_network
from kop.security.sasl import Conversation
from kop.security.tokens import peek
from kop.spark.bounds import Bound
from kop.spark.jobs.json_shapes import Misfit, parse_object
from kop.spark.keystores import read_store
from kop.spark.selection import Selection
from tests.fuzz.target import Declined, Target, text_of
from tests.fuzz.targets import batches, cluster, coordinator, kafka, keystores, ledgers, logins, pulsar, stored, texts
from tests.fuzz.targets.stored import behind_checksum

_REFUSED = (CorruptBatchError, InvalidBatchError, InvalidTimestampError, BatchTooLargeError)
_NOT_INFLATED = (MalformedError, BatchTooLargeError)
_NOT_READ = (MalformedError, NewerFormatError)
_BAD_OPTION = (ConfigError, InvalidTopicError)


def _given(*seeds):
    return lambda: list(seeds)


def _codec(name, codec, *framings):
    return Target(name, codecs.decompress, _NOT_INFLATED, batches.inflater(codec), batches.compressed_seeds(*framings))


def _stored(name, example, around=lambda run: run):
    unpack = type(example).unpack
    return Target(name, unpack, DamageError, around(lambda data: unpack(data, "")), _given(example.pack()))


def _record(name, unpack, *examples):
    return Target(
        name, unpack, _NOT_READ, coordinator.written_again(unpack), _given(*(each.pack() for each in examples))
    )


AREAS = {
    "Kafka frames and requests": (
        Target("frames", Inbox.next_frame, MalformedError, kafka.frames, kafka.frame_seeds),
        Target("request-header", begin_request, MalformedError, kafka.whole_request, kafka.whole_request_seeds),
        Target(
            "request", Messages.decode_request, MalformedError, kafka.structs("Request"), kafka.struct_seeds("Request")
        ),
        Target(
            "response",
            Messages.decode_response,
            MalformedError,
            kafka.structs("Response"),
            kafka.struct_seeds("Response"),
        ),
        Target("produce", begin_request, MalformedError, kafka.produce_request, kafka.direct_seeds(produce.MESSAGES)),
        Target("fetch", begin_request, MalformedError, kafka.fetch_request, kafka.direct_seeds(fetch.MESSAGES)),
    ),
    "Kafka batches": (
        Target("batch", validate_batch, _REFUSED, batches.produced, batches.produced_seeds),
        Target("mirrored-batch", import_batches, _NOT_INFLATED, batches.mirrored, batches.mirrored_seeds),
        Target("skim", skim_usual_records, Declined, batches.skimmed, _given(batches.PLAIN)),
        Target("lz4", codecs.decompress, _NOT_INFLATED, batches.lz4_frame, batches.lz4_seeds),
        _codec("snappy", codecs.SNAPPY, "snappy", "xerial-snappy"),
        _codec("gzip", codecs.GZIP, "gzip"),
        _codec("zstd", codecs.ZSTD, "zstd"),
    ),
    "Pulsar": (
        Target("command", decode, MalformedError, pulsar.command, pulsar.command_seeds),
        Target("message", validate_message, _REFUSED, pulsar.message, pulsar.message_seeds),
        Target("payload", inflate, MalformedError, pulsar.payload, pulsar.payload_seeds),
    ),
    "Ledgers": (
        Target("entry", EntryScanner, _NOT_READ, ledgers.entry, ledgers.entry_seeds),
        Target("converted-entry", small_batches, DamageError, ledgers.converted_entry, ledgers.entry_seeds),
        Target("ledger-file", LedgerFiles.read_frames, DamageError, ledgers.ledger_file, ledgers.ledger_file_seeds),
        Target("journal", Journal.replay, DamageError, ledgers.journal, ledgers.journal_seeds),
        Target("index", LedgerIndex.unpack, DamageError, behind_checksum(stored.index), stored.index_seeds),
        Target("manifest", ManifestFile.read, DamageError, behind_checksum(ledgers.manifest), stored.manifest_seeds),
        Target("catalog", unpack_catalog, DamageError, unpack_catalog, stored.catalog_seeds),
        Target("s3-block", check_header, DamageError, behind_checksum(stored.block_header), stored.block_header_seeds),
    ),
    "Metadata and backups": (
        Target("snapshot", unpack_snapshot, DamageError, behind_checksum(stored.snapshot), stored.snapshot_seeds),
        Target("cursor", unpack_cursor, DamageError, behind_checksum(stored.cursor), stored.cursor_seeds),
        Target("tips", unpack_page, DamageError, behind_checksum(stored.page), stored.page_seeds),
        Target("ledger-record", LedgerState.unpack, DamageError, stored.ledger_record, stored.ledger_record_seeds),
        Target("scram-user", scram_users._unpack, DamageError, logins.scram_user, logins.scram_user_seeds),
        _stored("ledger-list", stored.CHAIN),
        _stored("pending-objects", stored.PENDING),
        _stored("tenant", stored.TENANT),
        _stored("namespace", stored.POLICIES),
        _stored("quota", stored.RATES),
        _stored("link", stored.LINK),
        _stored("bundles", stored.BUNDLES),
        _stored("cut", stored.CUT),
        _stored("backup", stored.DESCRIPTION, behind_checksum),
    ),
    "Coordinators": (
        _record("record-key", schemas.unpack_key, *coordinator.KEYS),
        _record("offset", schemas.unpack_offset_value, coordinator.OFFSET),
        _record("classic-group", schemas.unpack_group_value, coordinator.GROUP),
        _record("transaction", state.Transaction.unpack, coordinator.TRANSACTION),
        Target("transaction-key", state.unpack_key, MalformedError, state.unpack_key, _given(state.pack_key("é"))),
        Target(
            "consumer-group",
            unpack_consumer_value,
            _NOT_READ,
            coordinator.consumer_value,
            coordinator.consumer_value_seeds,
        ),
        Target(
            "subscription", classic_payloads, MalformedError, coordinator.subscription, coordinator.subscription_seeds
        ),
        Target("assignment", classic_payloads, MalformedError, coordinator.assignment, coordinator.assignment_seeds),
    ),
    "Cluster": (
        Target("bookie-reply", wire.verified_entry, Declined, cluster.bookie_reply, cluster.bookie_reply_seeds),
        Target("bookie-entry", piece_in, DamageError, cluster.bookie_entry, cluster.bookie_entry_seeds),
        Target(
            "bookie-ledger", LedgerMetadata.unpack, DamageError, cluster.ledger_metadata, cluster.ledger_metadata_seeds
        ),
        Target("bookie-address", rpc_address, Declined, cluster.registration, cluster.registration_seeds),
        Target("znode", layout.unpack, DamageError, lambda data: layout.unpack(data, ""), cluster.znode_seeds),
        Target(
            "peer-message",
            Channel.receive,
            (AuthenticationError, EOFError),
            cluster.peer_message,
            cluster.peer_message_seeds,
        ),
    ),
    "Logins and keys": (
        Target("plain", Conversation.step, AuthenticationError, logins.plain, _given(logins.PLAIN)),
        Target("oauthbearer", Conversation.step, AuthenticationError, logins.bearer, _given(logins.BEARER)),
        Target("scram", Conversation.step, AuthenticationError, logins.scram_login, logins.scram_seeds),
        Target("token", peek, AuthenticationError, logins.token, logins.token_seeds),
        Target("key-set", jwks._parse, MalformedError, logins.key_set, logins.key_set_seeds),
        Target("java-key-store", read_store, ValueError, keystores.java_store, keystores.java_store_seeds),
    ),
    "Settings and names": (
        Target("config-file", load_settings, ConfigError, texts.config_file, _given(*texts.CONFIG_FILES)),
        Target("setting", load_settings, ConfigError, texts.setting, texts.setting_seeds),
        Target("topic-setting", TopicConfig.parse, ConfigError, texts.topic_setting, texts.topic_setting_seeds),
        Target("topic-name", TopicNames.parse, InvalidTopicError, texts.topic_name, _given(*texts.TOPIC_NAMES)),
        Target(
            "pulsar-name",
            parse_target,
            (InvalidTopicError, RefusedError),
            texts.pulsar_topic_name,
            _given(*texts.TOPIC_NAMES),
        ),
        Target(
            "acl-host", read_network, Declined, texts.acl_host, _given(b"10.0.0.0/8", b"::ffff:1.2.3.4%a", b"::1/64")
        ),
        Target(
            "spark-topics",
            Selection.parse,
            _BAD_OPTION,
            texts.spark_topics,
            _given(b"\0a,b/c/d", b"\1(?i)a{2}[b-c]*", b'\2{"a":[0,1]}'),
        ),
        Target(
            "spark-bounds",
            Bound.parse,
            _BAD_OPTION,
            texts.spark_bounds,
            _given(b"\x001000", b'\1{"a":{"0":5}}', b'\2{"a":{"1":-2}}'),
        ),
        Target("json-value", parse_object, Misfit, parse_object, _given(b'{"a":1,"b":[0.5,null],"c":{"d":"e"}}')),
        Target("json-line", parse_json, ValueError, lambda data: parse_json(text_of(data)), _given(texts.JSON_LINE)),
    ),
}

TARGETS = {target.name: target for targets in AREAS.values() for target in targets}
