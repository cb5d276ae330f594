"""Backups as files: what is copied, shared, refused, verified and pruned."""

import errno
import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from kop import Broker
from kop.backup import claims, restoring, saving, source
from kop.backup.archive import Archive
from kop.backup.description import Piece
from kop.backup.pins import pinning
from kop.backup.shelves import DirectoryShelf
from kop.errors import StartupError, StorageError
from kop.system.disk import Disk
from tests.cli.running import Kop
from tests.support.batches import batch
from tests.support.client import Client
from tests.support.polling import eventually

kop = Kop()
LARGE = 200_000


def connect(broker):
    return Client(broker.listeners["kafka"][0].port)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    with Broker(dataDirectory=directory, minFreeDiskMB=0) as broker, connect(broker) as client:
        for name in ("first", "second"):
            client.append(client.create_topic(name=name), *(batch(f"{name}-{n}".encode() * 1000) for n in range(3)))
    return directory


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data")


@pytest.fixture
def place(tmp_path):
    return tmp_path / "backups"


def create(place, data, *options):
    return kop("backup", "create", place, "-d", data, "--json", *options).json


def names(place):
    return [each["name"] for each in kop("backup", "list", place, "--json").json]


def file_with(directory, text):
    (path,) = (path for path in directory.iterdir() if text in path.read_bytes())
    return path


def spoil(directory, text):
    path = file_with(directory, text)
    path.write_bytes(path.read_bytes().replace(text, text.upper(), 1))
    return path


def test_only_what_is_new_is_read_and_copied(place, monkeypatch):
    with Broker() as broker, connect(broker) as client:
        client.append(topic := client.create_topic(), batch(os.urandom(LARGE)))
        assert create(place, broker.data_directory)["copied_bytes"] > LARGE
        client.append(topic, batch(b"a little more"))
        read, positions = source.Source.read, []
        monkeypatch.setattr(source.Source, "read", lambda *given: positions.append(given[2]) or read(*given))
        later = create(place, broker.data_directory)
        assert later["bytes"] > LARGE > 10 * later["copied_bytes"]
        broker.stop()
        assert create(place, broker.data_directory)["copied_bytes"] < LARGE / 10
    assert len(positions) == 1
    assert positions[0] > LARGE
    assert kop("backup", "verify", place, "--all").text.count("It is whole.") == 3


def test_a_ledger_is_kept_in_pieces_that_may_be_smaller_than_an_entry(place, data, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "PIECE_SIZE", 1000)
    create(place, data)
    kop("restore", place, "-d", tmp_path / "copy")
    for ledger in data.glob("ledgers/*.ledger"):
        assert (tmp_path / "copy" / "ledgers" / ledger.name).read_bytes() == ledger.read_bytes()
    assert file_with(place / "pieces", b"first-0") != file_with(place / "pieces", b"first-1")


def test_backups_and_restored_files_are_private(place, data, tmp_path):
    create(place, data)
    kop("restore", place, "-d", tmp_path / "copy")
    paths = [path for top in (place, tmp_path / "copy") for path in (top, *top.rglob("*"))]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_a_place_with_other_files_or_another_clusters_backups_is_refused(place, data, tmp_path):
    assert "holds other files" in kop.refusal("backup", "create", tmp_path, "-d", data)
    assert "holds no backups" in kop.refusal("backup", "prune", tmp_path, "--keep", 1)
    before = create(place, data)["name"]
    Broker(dataDirectory=tmp_path / "other").start().close()
    assert "backups of the cluster" in kop.refusal("backup", "create", place, "-d", tmp_path / "other", "--keep", 1)
    assert names(place) == [before]


def test_mistakes_are_named(place, data, tmp_path):
    assert "not a kop data directory" in kop.refusal("backup", "create", place, "-d", tmp_path / "nothing")
    assert "holds no backups" in kop.refusal("restore", place, "-d", tmp_path / "copy")
    assert "s3://bucket/prefix" in kop("backup", "list", "gs://bucket", status=2).errors
    create(place, data)
    assert "has no backup '../x'" in kop.refusal("restore", place, "--backup", "../x", "-d", tmp_path / "copy")
    (tmp_path / "cluster.conf").write_text("metadataStoreUrl=zk:127.0.0.1:1")
    assert "names a cluster" in kop("backup", "create", place, "-c", tmp_path / "cluster.conf", status=2).errors
    assert not (tmp_path / "copy").exists()


def test_damage_in_the_data_fails_the_backup(place, data):
    ledger = spoil(data / "ledgers", b"second-1")
    assert f"{str(ledger)!r} is damaged at position" in kop.refusal("backup", "create", place, "-d", data)
    ledger.unlink()
    assert f"{str(ledger)!r} is missing" in kop.refusal("backup", "create", place, "-d", data)
    assert names(place) == []


def test_a_damaged_piece_is_found_is_never_restored_and_is_mended_by_a_full_backup(place, data, tmp_path):
    create(place, data)
    piece = spoil(place / "pieces", b"second-1")
    assert piece.name in kop("backup", "verify", place, status=1).text
    assert piece.name in kop.refusal("restore", place, "-d", tmp_path / "copy")
    with pytest.raises(StartupError, match="has not finished"):
        Broker(dataDirectory=tmp_path / "copy").start()
    create(place, data, "--full")
    kop("backup", "verify", place, "--all")
    kop("restore", place, "-d", tmp_path / "copy")


def test_a_missing_piece_stops_a_prune_and_is_copied_again(place, data):
    both = [create(place, data)["name"] for _ in range(2)]
    file_with(place / "pieces", b"first-0").unlink()
    assert "Nothing is pruned" in kop.refusal("backup", "prune", place, "--keep", 1)
    assert create(place, data, "--keep", 1)["removed"] == both
    kop("backup", "verify", place)


def test_a_damaged_description_is_listed_as_such_and_does_not_stop_the_next_backup(place, data):
    name = create(place, data)["name"]
    spoil(place / "backups", b"topics")
    assert "fails its checksum" in kop("backup", "list", place).text
    assert create(place, data, "--keep", 1)["removed"] == [name]


def test_a_description_cannot_name_a_file_outside_the_place(place, data, tmp_path):
    name, archive = create(place, data)["name"], Archive(DirectoryShelf(place))
    whole = archive.description(name)
    ledger = whole.ledgers[0]
    for odd in (
        whole._replace(metadata=(Piece("../../data/lock", 0),)),
        whole._replace(ledgers=(ledger._replace(info=replace(ledger.info, ledger_id="../x")),)),
    ):
        (place / "backups" / name).write_bytes(odd.pack())
        assert "a field is missing or wrong" in kop.refusal("restore", place, "-d", tmp_path / "copy")


def test_a_backup_that_was_renamed_is_still_verified(place, data):
    name = create(place, data)["name"]
    (place / "backups" / name).rename(place / "backups" / f"9{name[1:]}")
    spoil(place / "pieces", b"second-1")
    assert "is damaged" in kop("backup", "verify", place, status=1).text


def test_a_piece_that_does_not_read_back_fails_the_backup(place, data, monkeypatch):
    put = DirectoryShelf.put
    with monkeypatch.context() as patch:
        patch.setattr(
            DirectoryShelf,
            "put",
            lambda self, name, data, **how: put(self, name, data.replace(b"st-1", b"st-9"), **how),
        )
        assert "does not read back" in kop.refusal("backup", "create", place, "-d", data)
    create(place, data)
    kop("backup", "verify", place)


def test_an_interrupted_backup_spoils_nothing_and_its_pieces_are_used_or_pruned(place, data, monkeypatch):
    def fail(*_):
        raise StorageError("The line is down.")

    first = create(place, data)
    with Broker(dataDirectory=data) as broker, connect(broker) as client:
        client.append(client.create_topic(), batch(os.urandom(LARGE)))
    with monkeypatch.context() as patch:
        patch.setattr(Archive, "add", fail)
        kop.refusal("backup", "create", place, "-d", data)
        assert kop("backup", "prune", place, "--keep", 1, "--json").json["freed_bytes"] > LARGE
        kop.refusal("backup", "create", place, "-d", data)
    assert names(place) == [first["name"]]
    assert create(place, data)["copied_bytes"] < LARGE / 10
    kop("backup", "verify", place, "--all")


def test_backups_may_overlap_but_no_prune_runs_meanwhile(place, data, monkeypatch):
    add = Archive.add

    def overtake(*arguments):
        monkeypatch.setattr(Archive, "add", add)
        assert "Nothing was pruned" in kop("backup", "create", place, "-d", data, "--keep", 1).errors
        assert "A backup is at work" in kop.refusal("backup", "prune", place, "--keep", 1)
        add(*arguments)

    monkeypatch.setattr(Archive, "add", overtake)
    create(place, data)
    assert kop("backup", "verify", place, "--all").text.count("It is whole.") == 2


def test_the_claim_of_a_killed_prune_holds_backups_off_until_it_expires(place, data):
    create(place, data)
    (claim := place / "claims" / "prune-0123").touch()
    assert "A prune is at work" in kop.refusal("backup", "create", place, "-d", data)
    os.utime(claim, (0, claim.stat().st_mtime - claims.EXPIRY_S - 5))
    create(place, data)
    assert list((place / "claims").iterdir()) == []


def test_a_restore_refuses_a_directory_that_is_not_empty_and_changes_nothing_in_it(place, data, tmp_path):
    create(place, data)
    (other := tmp_path / "other").mkdir()
    (other / "notes").write_text("mine")
    for directory in (data, other):
        before = sorted(directory.rglob("*"))
        assert "is not empty" in kop.refusal("restore", place, "-d", directory)
        assert sorted(directory.rglob("*")) == before


def test_no_broker_starts_on_a_restore_that_was_killed_and_it_can_be_run_again(place, data, tmp_path, monkeypatch):
    create(place, data)
    create_database = restoring.create_database

    def keep_the_moment(path, rows):
        create_database(path, rows)
        shutil.copytree(path.parent, tmp_path / "killed")

    with monkeypatch.context() as patch:
        patch.setattr(restoring, "create_database", keep_the_moment)
        kop("restore", place, "-d", tmp_path / "copy")
    with pytest.raises(StartupError, match="run `kop restore` again"):
        Broker(dataDirectory=tmp_path / "killed").start()
    kop("restore", place, "-d", tmp_path / "killed")
    with Broker(dataDirectory=tmp_path / "killed") as broker, connect(broker) as client:
        assert client.describe_topic("second").error_code == 0


def test_a_stopped_broker_on_a_read_only_disk_is_backed_up(place, data, monkeypatch):
    def refuse(_directory):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(source, "pinning", refuse)
    assert create(place, data)["topics"] >= 2
    with Broker(dataDirectory=data):
        assert "Read-only file system" in kop.refusal("backup", "create", place, "-d", data)


def test_a_lock_holder_that_gives_no_cut_is_given_up_on(place, data):
    with Disk().opened(data / "lock") as lock:
        assert Disk().try_lock(lock)
        assert "gave no cut within 1 s" in kop.refusal("backup", "create", place, "-d", data, "--timeout", 1)


def test_the_broker_removes_the_links_of_a_backup_that_could_not_finish_removing_them(data, monkeypatch):
    unlink = os.unlink

    def spare_ledgers(path, **how):
        if str(path).endswith(".ledger"):
            raise OSError(errno.EIO, "Input/output error")
        unlink(path, **how)

    with monkeypatch.context() as patch, pinning(data) as pins:
        pins.pin_all()
        patch.setattr(os, "unlink", spare_ledgers)
    assert any(pins.files.directory.iterdir())
    with Broker(dataDirectory=data):
        eventually(lambda: not any((data / "cuts").iterdir()))


def test_the_broker_removes_the_links_of_a_killed_backup_and_no_others(data):
    with pinning(data) as pins:
        pins.pin_all()
        living = Path(pins.files.directory).parent
        killed = shutil.copytree(living, living.with_name("killed"))
        with Broker(dataDirectory=data):
            eventually(lambda: not killed.exists())
        assert any(pins.files.directory.iterdir())
