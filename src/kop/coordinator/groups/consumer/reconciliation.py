"""Moves one member towards its target. A partition goes to its next owner only after the last has given it up."""

from collections.abc import Container, Iterable, Set

from kop.coordinator.consumer_schemas import Phase, Progress, TopicPartition


def has_reached(progress: Progress, target_epoch: int) -> bool:
    return progress.phase is Phase.STABLE and progress.epoch == target_epoch


def next_progress(
    progress: Progress,
    target_epoch: int,
    target: Set[TopicPartition],
    owned: Set[TopicPartition] | None,
    held: Container[TopicPartition],
) -> Progress:
    """`owned` is what the member says it has, if it says so. `held` is what the group's members have between them."""
    if _may_own_any(owned, progress.revoking):
        return progress
    kept = {where: epoch for where, epoch in progress.assigned.items() if where in target}
    surplus = {where: epoch for where, epoch in progress.assigned.items() if where not in target}
    if _may_own_any(owned, surplus):
        return progress._replace(phase=Phase.REVOKING, assigned=kept, revoking=surplus)
    free = (where for where in target if where not in held or where in progress.revoking)
    assigned = kept | dict.fromkeys(free, target_epoch)
    return Progress(
        epoch=target_epoch,
        previous_epoch=progress.previous_epoch if progress.epoch == target_epoch else progress.epoch,
        phase=Phase.STABLE if len(assigned) == len(target) else Phase.AWAITING_RELEASE,
        assigned=assigned,
    )


def _may_own_any(owned: Set[TopicPartition] | None, partitions: Iterable[TopicPartition]) -> bool:
    return any(owned is None or where in owned for where in partitions)
