"""Greetings, thanks and the like. A capable model words the reply; for a small one it is chosen from a list."""

import dspy

from honed.memory.context import assemble
from honed.models.embedded.encoders import Encoder
from honed.models.window import window_of
from honed.programs.acting.planner import is_embedded
from honed.programs.base import Stage
from honed.signatures.conversing import Background, Chat

REPLIES = {
    "Hello! How can I help?": ("hi", "hello there", "good morning", "hey, is anyone there?", "good evening", "hiya"),
    "You're welcome.": ("thanks", "thank you very much", "cheers, that helped", "great, that worked", "much obliged"),
    "Goodbye, and take care.": ("bye", "goodbye", "see you later", "that's all for today", "have a nice day"),
    "I'm well, thank you. How can I help?": ("how are you?", "how's it going?", "hope you're having a good day"),
    "I'm an automated assistant. Tell me what you need, or ask for a person.": (
        "who are you?",
        "are you a bot or a human?",
        "what's your name?",
        "what can you do?",
    ),
    "All right. Tell me if you need anything else.": ("ok", "got it", "never mind", "no thanks", "yes", "no", "I see"),
    "That's kind of you.": ("you're great", "good job", "nice to meet you", "you've been very helpful"),
    "I'm sorry about that. You can put it another way, or ask for a person.": (
        "that didn't help",
        "you're useless",
        "that's not what I asked",
    ),
}
PHRASES = {phrase: reply for reply, phrases in REPLIES.items() for phrase in phrases}


class SmallTalk(Stage):
    def __init__(self, encoder: Encoder, *, always_written: bool = False) -> None:
        self.encoder = encoder
        self.write = dspy.Predict(Chat)
        self.write.spare, self.write.converses = True, always_written

    def forward(self, message: str, background: Background, written: bool = False) -> dspy.Prediction:
        if is_embedded(self.write) and not written:
            return self.listed(message)
        window = window_of(self.write)
        told, _ = assemble(background, (), window.room(conversation="-", message=message), window.count)
        return dspy.Prediction(answer=self.write(conversation=told.text or "-", message=message).answer.strip())

    def listed(self, message: str) -> dspy.Prediction:
        vectors = self.encoder.encode([message, *PHRASES])
        return dspy.Prediction(answer=PHRASES[[*PHRASES][int((vectors[1:] @ vectors[0]).argmax())]])
