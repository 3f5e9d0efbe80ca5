
import dspy, honed
from honed.core.protocols import Weights

class Learner(dspy.Module):
    def __init__(self):
        self.setting, self.weights = honed.Knob(0, choices=[1]), Weights()
        self.steps = [[dspy.Predict("question -> answer")]]

    def fit(self, examples): ...

    def forward(self, question): ...
