"""Gathers the public names, and adds the new ones to public_names.txt: python -m tests.compatibility.public_names

A line there is `kind name: detail`. A detail is a signature or words. A later release must keep every word, and may
add any but one that starts with `!`, which stands for something that a user has to supply.
"""

import ast
import inspect
import logging
import pkgutil
import re
import sys
from pathlib import Path

import click

import kop.errors
import kop.testing
from kop.broker.topic_settings import TOPIC_SETTINGS
from kop.cli import broker, main
from kop.cli.link_source import PASSWORD_VARIABLE
from kop.config import sources
from kop.config.settings import SPECS
from kop.config.spelling import OLD_NAMES
from kop.protocol.handler import ENTRY_POINT_GROUP, ProtocolHandler
from kop.spark import arrow, options, sink
from kop.web.metrics.catalog import FAMILIES
from kop.web.table import ROUTES

LIST = Path(__file__).with_name("public_names.txt")

PYTHON = """
    kop.__version__ kop.spark.register kop.cli.logs.JsonFormatter
    kop.Broker kop.Broker.{start,stop,restart,close,create_topic,__enter__,__exit__,__aenter__,__aexit__}
    kop.Broker.{bootstrap_servers,service_url,admin_url,listeners,data_directory,settings,running}
    kop.config.Settings.plugin_value
    kop.config.listeners.{parse_listeners,Listener,Listener.name,Listener.host,Listener.port,Listener.address}
    kop.partition.reading.read_batches
    kop.records.{build_batch,iter_records,Record} kop.records.Record.{key,value,timestamp,headers,offset}
    kop.security.identity.{Principal,Principal.role,Principal.expires_ms}
    kop.security.identity.{Identity,Identity.principal,Identity.namespace}
    kop.security.tls.certificate_principal
"""
OBJECTS = """
    broker.thread_name
    service.{settings,cluster_id,names.parse,clock.now_ms,find_topic,create_topic,ensure_topic,owned_partition}
    topic.{name,id,partitions} topic.name.{tenant,namespace,local_name}
    partition.{loaded,ready,append,durable,start_offset,end_offset,stable_offset}
"""
"""Of what a program is handed. The classes are internal, and so are their parameters' names and any optional ones."""


def gather():
    kinds = {"python": _python(), "object": _objects(), "pytest": _pytest(), "command": _commands()}
    kinds |= {"setting": _settings(), "route": _routes(), "metric": _metrics(), "spark": _spark()}
    kinds["variable"] = [(f"{sources._ENVIRONMENT_PREFIX}<setting>", ""), (PASSWORD_VARIABLE, "")]
    kinds["topic-setting"] = dict.fromkeys(TOPIC_SETTINGS, "").items()
    return {f"{kind} {name}": detail for kind, names in kinds.items() for name, detail in sorted(names)}


def _expanded(text):
    for word in text.split():
        stem, _, endings = word.rstrip("}").partition("{")
        yield from (stem + ending for ending in endings.split(","))


def _python():
    yield from ((name, _detail(pkgutil.resolve_name(name))) for name in _expanded(PYTHON))
    for name, error in vars(kop.errors).items():
        if isinstance(error, type) and issubclass(error, kop.errors.KopError):
            yield f"kop.errors.{name}", " ".join(base.__name__ for base in error.__mro__[1:-2])
    members = {name: each for name, each in vars(ProtocolHandler).items() if not name.startswith("_")}
    calls = (f"!{name}:{_detail(each).replace(' ', '')}".rstrip(":") for name, each in members.items())
    yield "kop.protocol.handler.ProtocolHandler", " ".join([f"entry-point={ENTRY_POINT_GROUP}", *calls])


def _objects():
    async def look(server):
        topic = server.service.find_topic("t")
        await topic.partitions[0].loaded()
        objects = {"broker": running, "service": server.service, "topic": topic, "partition": topic.partitions[0]}
        for name in _expanded(OBJECTS):
            head, *path = name.split(".")
            value = objects[head]
            for attribute in path:
                value = getattr(value, attribute)
            found.append((name, _by_position(value) if callable(value) else ""))

    found = []
    with kop.Broker(topics="t", journalSyncData=False, offsetsTopicNumPartitions=1) as running:
        running._thread.call(look)
    return found


def _by_position(method):
    required = [each for each in inspect.signature(method).parameters.values() if each.default is each.empty]
    places = (f"<{place}> !<{place}>" for place in range(1, len(required) + 1))
    return " ".join(["async" if inspect.iscoroutinefunction(method) else "sync", *places])


def _detail(value):
    if not callable(value):
        return ""
    if isinstance(value, type) and issubclass(value, logging.Formatter):
        return "()"  # Its parameters are Python's.
    signature = inspect.signature(value)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return "async " * inspect.iscoroutinefunction(value) + str(inspect.Signature(parameters))


def _pytest():
    declared = []

    class Recorder:
        stash = {}  # noqa: RUF012

        def addini(self, name, *_help, **_kind):
            declared.append(f"setting {name}")

        def addinivalue_line(self, _section, line):
            declared.append(f"marker {line.partition('(')[0]}")

    kop.testing.pytest_addoption(Recorder())
    kop.testing.pytest_configure(Recorder())
    fixtures = (f"fixture {name}" for name in vars(kop.testing) if name.startswith("kop_"))
    return dict.fromkeys([*declared, *fixtures], "").items()


def _commands():
    commands = [("kop", main.command), ("kop-broker", broker.command)]
    for name, command in commands:
        commands += [(f"{name} {word}", each) for word, each in getattr(command, "commands", {}).items()]
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        words = [
            word
            for place, each in enumerate(arguments, 1)
            for word in (f"<{place}>", *[f"<{place}>..."] * (each.nargs == -1), *[f"!<{place}>"] * each.required)
        ]
        words += [word for each in command.params if isinstance(each, click.Option) for word in _option(each)]
        yield name, " ".join(words)


def _option(option):
    longest = max(option.opts, key=len)
    yield from (name if option.is_flag else f"{name}=" for name in (*option.opts, *option.secondary_opts))
    yield from (f"{longest}={choice}" for choice in getattr(option.type, "choices", ()))
    yield from [f"{longest}..."] * option.multiple + [f"!{longest}"] * option.required
    if option.envvar:
        yield f"${option.envvar}"


def _settings():
    yield from ((spec.key, attribute) for attribute, spec in SPECS.items())
    yield from OLD_NAMES.items()


def _routes():
    methods = {}
    for route in ROUTES:
        methods.setdefault(re.sub("{[^}]*}", "*", route.path), []).append(route.method)
    return [(path, " ".join(each)) for path, each in methods.items()]


def _metrics():
    """A further label would split the series that queries and alerts select."""
    return [(each.name, f"{each.kind}{{{','.join(each.labels)}}}") for each in FAMILIES]


def _spark():
    yield from ((f"source option {name}", "") for name in (*options.OPTIONS, *options.CONNECTION_OPTIONS))
    yield from ((f"sink option {name}", "") for name in sink._OPTIONS)
    yield from ((f"sink column {name}", " ".join(types)) for name, types in sink._COLUMN_TYPES.items())
    for place, column in enumerate(arrow._SCHEMA_WITH_HEADERS, 1):
        yield f"source column {column.name}", f"<{place}> {str(column.type).replace(' ', '')}"


def words_of(detail):
    """A signature's say how each parameter can be passed, and what it is if it is not."""
    if not re.match(r"(async )?\(", detail):
        return set(detail.split())
    kind, _, rest = detail.partition("(")
    spec = ast.parse(f"def f({rest}: pass").body[0].args
    positional = [*spec.posonlyargs, *spec.args]
    defaults = [None] * (len(positional) - len(spec.defaults)) + spec.defaults + spec.kw_defaults
    words = {kind.strip() or "sync", *["*"] * bool(spec.vararg), *["**"] * bool(spec.kwarg)}
    words |= {f"<{place}>{each.arg}" for place, each in enumerate(positional, 1)}
    words |= {f"{each.arg}=" for each in (*spec.args, *spec.kwonlyargs)}
    for each, default in zip((*positional, *spec.kwonlyargs), defaults, strict=True):
        words.add(f"!{each.arg}" if default is None else f"{each.arg}={ast.unparse(default)}")
    return words


def breaches(listed, present):
    found = []
    for name, detail in listed.items():
        if name not in present:
            found.append(f"{name} is gone")
            continue
        old, new = words_of(detail), words_of(present[name])
        found += [f"{name} has lost {word}" for word in sorted(old - new) if not word.startswith("!")]
        found += [f"{name} now demands {word[1:]}" for word in sorted(new - old) if word.startswith("!")]
    return found


def read_list():
    lines = (line.partition(": ") for line in LIST.read_text().splitlines())
    return {name: detail for name, _, detail in lines}


if __name__ == "__main__":
    names = gather()
    if problems := breaches(read_list(), names):
        sys.exit("\n".join(problems))
    LIST.write_text("".join(f"{name}: {detail}\n" if detail else f"{name}\n" for name, detail in names.items()))
