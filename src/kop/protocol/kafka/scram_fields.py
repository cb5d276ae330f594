"""What the two SCRAM credential APIs share."""

from kop.protocol.kafka.api import RequestContext
from kop.security.identity import namespace_in

MECHANISMS = {1: "SCRAM-SHA-256", 2: "SCRAM-SHA-512"}


def is_within_reach(context: RequestContext, user: str) -> bool:
    """To all but super-users, the only users are those named after the session's namespace."""
    return context.session.may_do_anything or namespace_in(user) == str(context.session.namespace)
