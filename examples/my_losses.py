"""A new loss in one class. Run this file to check it, and `xilskorch run new_loss.yaml` to compare it."""

from xilskorch import Method, check_method


class MarginGradient(Method):
    """The size of the masked gradient of the label's lead over the mean logit."""

    def __call__(self, probe, masks):
        lead = probe.logit(probe.target) - probe.logits.mean(1)
        return (masks * probe.gradient(lead)).abs().flatten(1).sum(1)


if __name__ == "__main__":
    print(check_method(MarginGradient()))
