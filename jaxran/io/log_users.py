"""Which user each row of a log belongs to."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from jaxran.errors import InputError
from jaxran.io.log_columns import NO_COLUMN, Columns

MAX_USERS = 10_000  # in one file
_ROUNDS_SEEN = 3  # times at which a column must list the same values to be taken for the users

Sender = tuple[str, ...]  # a row's user, which may be empty, and then its links


def sender_of(row: Sequence[str], columns: Columns) -> Sender:
    """The fields of a row that say whose it is."""
    user = "" if columns.user is None else row[columns.user].strip()
    return (user, *[row[at].strip() for at in columns.links])


def split(
    header: Sequence[str],
    columns: Columns,
    senders: Sequence[Sender],
    sender: np.ndarray,
    elapsed_s: np.ndarray,
) -> dict[str, np.ndarray]:
    """The row numbers of each user, by a name such as "imsi 2", or by "" if there is one user.

    `sender` [rows] indexes `senders`, and `elapsed_s` [rows] is NaN for rows that are skipped. A
    user's links are parted only if they overlap in time, since a handover changes them too. Rows of
    a user who has no usable one count with the first user's.
    """
    if len(senders) > MAX_USERS:
        raise InputError(f"it has over {MAX_USERS:,} users; if it has one, set user_column to none")
    order = np.argsort(sender, kind="stable")
    by_user: dict[str, dict[Sender, np.ndarray]] = defaultdict(dict)
    unusable = []
    for who, rows in zip(senders, np.split(order, np.cumsum(np.bincount(sender))), strict=False):
        if np.isnan(elapsed_s[rows]).all():
            unusable.append(rows)
        else:
            by_user[who[0]][who] = rows

    def name(who: Sender) -> str:
        pairs = zip((columns.user, *columns.links), who, strict=False)
        return ", ".join(f"{header[at]} {value}" for at, value in pairs if at is not None)

    logs: dict[str, list[np.ndarray]] = {}
    for user, links in by_user.items():
        spans = sorted(
            (np.nanmin(elapsed_s[at]), np.nanmax(elapsed_s[at])) for at in links.values()
        )
        if any(later[0] < span[1] for span, later in itertools.pairwise(spans)):
            logs |= {name(who): [rows] for who, rows in links.items()}
        else:
            logs[name((user,))] = list(links.values())
    next(iter(logs.values())).extend(unusable)
    return {user * (len(logs) > 1): np.sort(np.hstack(parts)) for user, parts in logs.items()}


def refuse_unnamed_users(
    header: Sequence[str], rows: Sequence[Sequence[str]], columns: Columns
) -> None:
    """Refuse rows in which a column of unknown meaning lists the same few values at every time."""
    by_time = defaultdict(list)
    for row in rows:
        by_time[row[columns.time], sender_of(row, columns)].append(row)
    rounds = [group for group in by_time.values() if len(group) > 1]
    if len(rounds) < max(_ROUNDS_SEEN, 0.9 * len(by_time)):
        return
    for at, name in enumerate(header):
        listed = [{row[at] for row in group} for group in rounds]
        once_each = sum(map(len, listed)) == sum(map(len, rounds))
        the_same = len(set().union(*listed)) == max(map(len, listed))
        if once_each and the_same and at not in (columns.snr, columns.level):
            raise InputError(
                f"each time has a row for each value of {name!r}: set user_column to that if it "
                f"names the users, or to {NO_COLUMN} if the rows are one user's"
            )
