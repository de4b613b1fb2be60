"""Finds the class that a model's label, or the title of a column of its probabilities, stands for."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxwgks.base.checks import Integers

# Only these words may stand beside a class's name in a title, since others change its meaning: p_not_spam is not
# the chance of spam, and pred_0 may be the first of several models.
_WORD = "p|pr|prob|proba|probability|posterior|class"
_HINTS_AT_FIRST = "0", "no", "not", "non", "neg", "negative"
# Our data files number these columns, whatever the classes' names.
_OUR_TITLE = re.compile(r"posterior_(\d+)")


def _text(label: Any) -> str:
    """Spells 1, 1.0 and "1" alike, as a file's reader may have given any of them."""
    return str(int(label) if isinstance(label, int | float) and label % 1 == 0 else label)


class Labels:
    """A problem's `class_names`. A class's number, from 0 to k - 1, also serves where it cannot be misread."""

    def __init__(self, names: list[Any]) -> None:
        self.k, self._names = len(names), names
        self._named: dict[Any, int] = {}
        if any(type(name) is not int or name != c for c, name in enumerate(names)):
            for spelling in (_text, str, lambda name: name):
                self._named |= {spelling(name): c for c, name in enumerate(names)}
        # With the names 1 and 2, a label of 1 is the first class by name and the second by number.
        self._clash = any(self._number(name) not in (None, c) for name, c in self._named.items())
        # The names are the numbers in another order, as in a file that declares its classes as 1 and 0.
        self.are_shuffled = self._clash and all(self._number(name) is not None for name in names)

    def _number(self, label: Any) -> int | None:
        text = _text(label)
        return int(text) if text.isdecimal() and int(text) < self.k else None

    def _class(self, label: Any) -> int | None:
        for spelled in (label, str(label), _text(label)):
            if spelled in self._named:
                return self._named[spelled]
        return None if self._clash else self._number(label)

    def _class_in_title(self, title: Any) -> int | None:
        """Also reads titles such as p_cat, P(cat) and cat_proba."""
        if (found := self._class(title)) is not None or not isinstance(title, str):
            return found
        name = "|".join([*(re.escape(name) for name in self._named if isinstance(name, str)), r"\d+"])
        parts = re.fullmatch(rf"(?i:(?:{_WORD})[ _.:=(]*)+({name})\)?|({name})(?i:[ _]+(?:{_WORD}))+", title)
        return self._class(parts[1] or parts[2]) if parts else None

    def _refusal(self, what: str, label: Any, remedy: str) -> ValueError:
        known = f"{self._names!r:.60}" if self._named else f"0 to {self.k - 1}"
        return ValueError(
            f"the model gave {what} {label!r:.40}, and the problem's labels are {known}; {remedy}"
        )

    def knows(self, labels: NDArray[Any]) -> bool:
        """Tells whether every label stands for a class."""
        return all(self._class(label) is not None for label in np.unique(labels).tolist())

    def classes(self, labels: NDArray[Any], declared: NDArray[Any] | None = None) -> Integers:
        """Returns the class of each label. `declared` is the model's `classes_`, if it has them.

        A model that declares the numbers of all the classes, where those are not their names, goes by number.
        """
        own = [] if declared is None or not self._clash else declared.tolist()
        numbered = set(own) == set(range(self.k)) and None in map(self._class, own)
        read = self._number if numbered else self._class
        if labels.dtype == object:  # Labels of several types cannot be sorted.
            distinct, places = labels, np.arange(len(labels))
        else:
            distinct, places = np.unique(labels, return_inverse=True)
        found = {label: read(label) for label in dict.fromkeys(distinct.tolist())}
        for label, number in found.items():
            if number is None:
                remedy = "train it on those, or for a clustering pass match_labels=True"
                raise self._refusal("the label", label, remedy)
        return np.array([found[label] for label in distinct.tolist()], np.int64)[places]

    def _titled(self, titles: list[Any]) -> list[int | None]:
        ours = [(parts := _OUR_TITLE.fullmatch(str(title))) and self._number(parts[1]) for title in titles]
        return ours if None not in ours else [self._class_in_title(title) for title in titles]

    def of_titles(self, titles: list[Any]) -> Integers:
        """Returns the class of each column of a DataFrame of probabilities."""
        if None in (found := self._titled(titles)):
            remedy = "name the columns by those, or give an array with the columns in that order"
            raise self._refusal("the column", titles[found.index(None)], remedy)
        return np.array(found, np.int64)

    def of_lone_title(self, title: Any) -> int | None:
        """Returns the class that the title of a single column names, if it names one.

        pandas numbers columns for want of names. So the title 0 names no class, and with the labels 1 and 2 the title 1
        could mean either.
        """
        if title is None or str(title) == "0":
            return None
        found = self._titled([title])[0]
        if (
            found is not None
            and not _OUR_TITLE.fullmatch(str(title))
            and self._number(self._names[found]) not in (None, found)
        ):
            raise self._either(title)
        return found

    def _either(self, title: Any) -> ValueError:
        return ValueError(
            f"a single column called {title!r:.40} could hold the probability of either class; give both "
            f"columns, or an array of the probabilities of class {self._names[1]!r:.40}"
        )

    def check_means_second(self, title: Any) -> None:
        """Refuses to take a column for the second class's probability if its title hints at the first."""
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+", "" if title is None else str(title))
        first = re.sub(r"[\W_]+", "", str(self._names[0])).casefold()
        is_inside = len(first) > 2 and first in "".join(words).casefold()  # as in probham
        if is_inside or {word.casefold() for word in words} & {first, *_HINTS_AT_FIRST}:
            raise self._either(title)
