"""A lock that is handed on in the order of asking."""

from collections import deque
from threading import Condition


class Turns:
    """With an ordinary lock, a busy thread takes it again before a waiting one wakes."""

    def __init__(self) -> None:
        self._line: deque[object] = deque()
        self._moved = Condition()

    def __enter__(self) -> None:
        with self._moved:
            self._line.append(place := object())
            self._moved.wait_for(lambda: self._line[0] is place)

    def __exit__(self, *_: object) -> None:
        with self._moved:
            self._line.popleft()
            self._moved.notify_all()

    def give_way(self) -> None:
        """Let all who are waiting have their turn, and then go on."""
        self.__exit__()
        self.__enter__()
