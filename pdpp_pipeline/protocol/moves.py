"""The protocol's legal moves: which message may come in which phase of a run."""

from collections.abc import Mapping
from enum import Enum

from pdpp_pipeline.protocol.messages import SHAPES
from pdpp_pipeline.protocol.report import Position


class Violation(Exception):
    def __init__(self, code: str, problem: str) -> None:
        super().__init__(code, problem)
        self.code, self.problem = code, problem


class Phase(Enum):
    COLLECTING = "collecting"
    WAITING = "waiting for the owner"
    FINISHED = "finished"


_ANSWER = "INTERACTION_RESPONSE"  # Ours, so it is in no trace: the run's notes say where it came.
# Records and reports. UNKNOWN stands for any other line, whose own fault is that it is unreadable.
_OUTPUT = {"RECORD", "FORGOTTEN", "UNKNOWN", *SHAPES} - {"INTERACTION", "DONE"}

MOVES = {  # Anything absent is a violation.
    **{(Phase.COLLECTING, kind): Phase.COLLECTING for kind in _OUTPUT},
    (Phase.COLLECTING, "INTERACTION"): Phase.WAITING,
    (Phase.COLLECTING, "DONE"): Phase.FINISHED,
    **{(Phase.WAITING, kind): Phase.WAITING for kind in _OUTPUT},
    (Phase.WAITING, _ANSWER): Phase.COLLECTING,
    (Phase.WAITING, "DONE"): Phase.FINISHED,
}


class Conversation:
    """The phase of one run."""

    def __init__(self, answered_at: Mapping[int, int] | None) -> None:
        """`answered_at` is as in `Ending`. Without it, every prompt counts as answered at once."""
        self.phase = Phase.COLLECTING
        self._answered_at, self._prompt_line = answered_at, 0

    def require_legal(self, kind: str, at: Position) -> None:
        if self.phase is Phase.WAITING and self._was_answered(at):
            self.phase = MOVES[self.phase, _ANSWER]
        if (self.phase, kind) in MOVES:
            return
        if self.phase is Phase.FINISHED:
            raise Violation("output_after_done", "the connector wrote more after DONE")
        problem = f"a second {kind} came while the one on line {self._prompt_line} was open"
        raise Violation("second_interaction", problem)

    def advance(self, kind: str, at: Position) -> None:
        """For a legal message that is also well formed."""
        self.phase = MOVES[self.phase, kind]
        if kind == "INTERACTION":
            self._prompt_line = at.line

    def _was_answered(self, at: Position) -> bool:
        answers = self._answered_at
        return answers is None or answers.get(self._prompt_line, at.offset + 1) <= at.offset
