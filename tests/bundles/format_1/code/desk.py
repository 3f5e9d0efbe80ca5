import dspy, honed
from honed.programs.router import Router
from honed.programs.search import Search


class Desk(dspy.Module):
    def __init__(self, index, encoder):
        self.setting = honed.Knob(0, choices=[1])
        self.route, self.search = Router(encoder), Search(index, plain=True)
        self.steps = [[dspy.Predict("question -> answer")]]

    def forward(self, question):
        return dspy.Prediction(intent=self.route(text=question).intent, hits=self.search(query=question).hits)
