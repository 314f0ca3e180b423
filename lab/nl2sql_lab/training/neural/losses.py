"""The papers' losses, each for the tokens of one reply."""

import torch
from torch import Tensor

CLIP = 0.2
KL_WEIGHT = 0.1


def weighted_likelihood(log_probabilities: Tensor, weight: float) -> Tensor:
    """TALENT's equation 8. With the weight 1, QBridge's equation 2."""
    return -weight * log_probabilities.sum()


def ppo(
    log_probabilities: Tensor,
    old_log_probabilities: Tensor,
    advantages: Tensor,
    values: Tensor,
    reward: float,
) -> Tensor:
    """TALENT's equations 10 and 11. The paper prints the policy's gain; a loss is its negative."""
    log_ratio = log_probabilities - old_log_probabilities
    ratio = log_ratio.exp()
    gain = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
    # KL(new || old) from tokens that the old policy drew. It is unbiased and never negative.
    divergence = ratio * log_ratio - ratio + 1
    return (-gain + (values - reward) ** 2 + KL_WEIGHT * divergence).mean()
