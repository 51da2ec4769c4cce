"""What the user runs on top of TensorFlow: their packages and their model."""

from dataclasses import dataclass

from tfenv.runtime.request import FolderRequest
from tfenv.verifier.trained_model import TrainedModel


@dataclass(frozen=True)
class Stack:
    request: FolderRequest  # suggested commands are made from it
    model: TrainedModel | None = None  # None if none was asked for, or it is not at hand
    digest: str = ""  # see Runtime.stack_digest
