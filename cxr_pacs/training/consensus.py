"""What the members have lately said of each training film.

Networks learn the pattern before they memorise the wrong labels. Holding them to their own earlier answers,
given on other views of the film, puts off the memorising, and costs no extra pass.
"""

import torch
from torch import Tensor, nn


class Consensus(nn.Module):
    #: `[films, findings]`; NaN until a film has been seen.
    probabilities: Tensor
    #: This epoch's answers, from each member.
    answers: Tensor

    def __init__(self, members: int, films: int, findings: int) -> None:
        super().__init__()
        self.register_buffer("probabilities", torch.full((films, findings), torch.nan))
        self.register_buffer("answers", torch.full((members, films, findings), torch.nan))

    def end_epoch(self) -> None:
        """The new answers count as much as all earlier ones."""
        self.probabilities = torch.stack([self.probabilities, self.answers.nanmean(0)]).nanmean(0)
        self.answers.fill_(torch.nan)
