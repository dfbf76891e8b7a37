"""What a confirmation shows: a policy beside the one in force, and the effect of each."""

import hashlib
from dataclasses import dataclass

from loandesk.artifact import ModelArtifact
from loandesk.schemas.validation import Cutoff
from loandesk.scoring.policy import Policy


@dataclass(frozen=True)
class PolicyChange:
    current: Policy
    proposed: Policy
    # The version on which the effect is measured.
    version: int
    artifact: ModelArtifact

    @property
    def changed_keys(self) -> list[str]:
        return [key for key, value in self.proposed if value != getattr(self.current, key)]

    @property
    def digest(self) -> str:
        """A hash of this change, so that a confirmation is valid only for what it displayed."""
        text = f"{self.version} {self.current.model_dump_json()} {self.proposed.model_dump_json()}"
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def cutoffs(self) -> list[Cutoff]:
        """The rates at the current and the proposed threshold. Empty without validation."""
        ranking, policies = self.artifact.ranking, (self.current, self.proposed)
        return [ranking.get_cutoff(policy.threshold) for policy in policies] if ranking else []
