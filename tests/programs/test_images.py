import base64
import io
import json
import re
import shutil
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dspy
import numpy as np
import pytest
from dspy.adapters.types import base_type
from PIL import Image

import honed
from honed.core.errors import HonedError
from honed.core.files import jsonable
from honed.core.run import listening
from honed.data.documents import Document
from honed.data.parsers import ocr, workers
from honed.data.personal import find, masked_json
from honed.memory.turns import Turns
from honed.models.binding import Binding
from honed.models.embedded.image_encoder import ImageModel
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.models.tokens import most_tokens
from honed.programs.base import serve
from honed.programs.rag import Rag
from honed.programs.search import Search
from honed.signatures.actions import Turn

from hosting import hosted
from picturing import encoded, pictured
from support import cli, index_of

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
QUESTION = "Where do visitors park?"
DOCUMENTS = [
    pictured("map.png", "Visitors park behind the north gate.", "red"),
    pictured("secret.png", "Visitors of the board park in the cellar.", "blue", access=("board",)),
    Document("lunch.md", "Lunch", "Lunch is served at noon."),
]
NAMER = """
import dspy

class Namer(dspy.Module):
    def __init__(self):
        self.name = dspy.Predict("photo: dspy.Image -> colour")

    def forward(self, photo: dspy.Image):
        return self.name(photo=photo)
"""


def sent(call):
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in re.findall(r"(?:/9j/|iVBOR)[\w+/=]+", call.text)]


def colour(image):
    return list(COLOURS)[np.argmax(image.convert("RGB").getpixel((0, 0)))]


def replying(text):
    def answer(call):
        fields = re.findall(r"\b(answer|colour)\b", call.text)
        said = text(call) if callable(text) else text
        return json.dumps({"colour" if "colour" in fields else "answer": said}) if "JSON" in call.text else said

    return answer


def rag_on(server, entry, documents=DOCUMENTS, hide=None, pictures=3, **settings):
    server.answer = replying("north gate")
    rag = serve(Rag(index_of(documents, **settings)), Gateway([ModelEntry(**entry)], hide=hide))
    rag.pictures.value = pictures
    return rag


@pytest.fixture
def three_colours(monkeypatch):
    """An image encoder that knows three colours and nothing else."""

    def pictures(self, found):
        return np.array(
            [[*(name == colour(Image.open(io.BytesIO(each))) for name in COLOURS)] for each in found], float
        )

    monkeypatch.setattr("honed.retrieval.library.image_model", lambda name: ImageModel(name=name, revision="1"))
    monkeypatch.setattr(ImageModel, "encode_pictures", pictures)
    monkeypatch.setattr(
        ImageModel, "encode_texts", lambda _, texts: np.array([[n in t for n in COLOURS] for t in texts], float)
    )


@pytest.mark.parametrize(
    ("name", "form"),
    [("openai/gpt-4o", '"image_url"'), ("anthropic/claude-sonnet-4-5", '"base64"'), ("ollama/llava", '"images"')],
)
def test_a_model_known_to_see_is_sent_the_pictures_that_the_caller_may_see(server, name, form):
    server.capabilities = ["vision"]
    rag = rag_on(server, server.entry(name))
    with listening() as events:
        result = rag(question=QUESTION)
    assert [each.doc_id for each in result.citations] == ["map.png"]
    assert form in server.calls[-1].text
    assert list(map(colour, sent(server.calls[-1]))) == ["red"]
    assert "/9j/" not in repr(events)
    with honed.caller(roles="board"):
        rag(question=QUESTION)
    assert sorted(map(colour, sent(server.calls[-1]))) == ["blue", "red"]


@pytest.mark.parametrize(
    ("entry", "options", "count"),
    [
        ({"vision": True, "context": 8000}, {}, 2),
        ({"vision": True}, {}, 1),
        ({"vision": True}, {"pictures": 0}, 0),
        ({}, {}, 0),
        ({"vision": True}, {"hide": find}, 0),
        ({"vision": "always"}, {"hide": find}, 1),
    ],
)
def test_the_text_is_always_sent_and_pictures_only_if_they_fit_and_are_allowed(server, entry, options, count):
    with honed.caller(roles="board"):
        assert rag_on(server, server.entry(**entry), **options)(question=QUESTION).answer == "north gate"
    assert len(sent(server.calls[-1])) == count
    assert "behind the north gate" in server.calls[-1].text


def test_photos_are_found_by_their_looks_under_the_same_access_and_filters(server, three_colours):
    photos = [
        pictured("1.jpg", "Picture: IMG 1", "green", wordless=True),
        pictured("2.jpg", "Picture: IMG 2", "blue", access=("board",), wordless=True),
    ]
    rag = rag_on(server, server.entry(vision=True), [*photos, DOCUMENTS[2]], image_encoder="colours")

    def found(query, **more):
        return [hit.doc_id for hit in Search(rag.search.index)(query=query, **more).hits]

    assert (found("a green lunch box")[0], found("when is lunch")[0]) == ("1.jpg", "lunch.md")
    assert "2.jpg" not in found("a blue box")
    assert found("a green box", where={"id": "lunch.md"}) == ["lunch.md"]
    with honed.caller(roles="board"):
        assert found("a blue box")[0] == "2.jpg"
    assert [each.doc_id for each in rag(question="Where is the green van parked?").citations] == ["1.jpg"]
    assert list(map(colour, sent(server.calls[-1]))) == ["green"]


def test_an_index_embeds_each_picture_once_with_a_clip_model_and_carries_its_pixels(monkeypatch):
    import transformers as tf

    tower = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = tf.CLIPConfig(text_config=tower | {"vocab_size": 4}, vision_config=tower | {"patch_size": 112})
    tf.CLIPModel(config).save_pretrained("clip")
    tokenizer = tf.CLIPTokenizer(vocab={"<|startoftext|>": 0, "<|endoftext|>": 1, "a": 2, "a</w>": 3}, merges=[])
    tf.CLIPProcessor(tf.CLIPImageProcessorPil(), tokenizer).save_pretrained("clip")
    monkeypatch.setattr(workers, "_NATIVE", ())
    monkeypatch.setattr(ocr, "read", lambda image: ([], image))
    Path("docs").mkdir()
    Image.new("RGB", (2400, 1800), "red").save("docs/van.jpg")
    with pytest.raises(HonedError, match="only with an image encoder"):
        honed.index("docs", "index")
    honed.index("docs", "index", image_encoder="./clip")
    embedded, encode = [], ImageModel.encode_pictures
    monkeypatch.setattr(ImageModel, "encode_pictures", lambda self, new: embedded.extend(new) or encode(self, new))
    Image.new("RGB", (400, 300), "blue").save("docs/bus.jpg")
    assert (honed.index("docs", "index").added, len(embedded)) == (1, 1)
    shutil.rmtree("docs")
    search = honed.open_index(shutil.move("index", "moved"))
    assert {hit.doc_id for hit in search(query="a van").hits} == {"bus.jpg", "van.jpg"}
    kept = Image.open(io.BytesIO(search.index.snapshot.documents["van.jpg"].pictures[0].pixels))
    assert (colour(kept), kept.size) == ("red", (1238, 928))


def test_a_module_with_an_image_input_compiles_from_paths_is_served_only_pixels_and_stores_none(server, store):
    Path("namer.py").write_text(NAMER)
    Path("data/photos").mkdir(parents=True)
    rows = [(f"photos/{number}.png", name) for number, name in enumerate([*COLOURS] * 12)]
    for number, (path, name) in enumerate(rows):
        Image.new("RGB", (300 + number, 300), COLOURS[name]).save(f"data/{path}")
    Path("data/rows.csv").write_text("photo,colour\n" + "".join(f"{path},{name}\n" for path, name in rows))
    # It needs examples for blue, so any candidate with demos would win.
    server.answer = replying(
        lambda call: next((colour(each) for each in sent(call)[-1:] if sent(call)[1:] or colour(each) != "blue"), "?")
    )
    experiment = {"name": "namer", "program": "namer:Namer", "data": "data/rows.csv", "budget": {"lm_calls": 80}}
    result = honed.compile(experiment | {"models": [server.entry(vision=True)]})
    assert 0 < result.compiled.score < 100
    assert json.loads(cli("run", "namer@candidate", "data/photos/1.png", "--json").stdout)["colour"] == "green"
    assert "cannot be opened" in cli("run", "namer@candidate", "data/photos/none.png").output
    small, large = encoded(Image.new("RGB", (300, 300), "red")), encoded(Image.effect_noise((300, 300), 90))
    own, inline = str(Path("data/photos/0.png").resolve()), "data:image/png;base64,"
    with hosted("namer@candidate") as host:
        # The `base64` command wraps its lines.
        for text in (base64.b64encode(small), base64.encodebytes(small), base64.b64encode(large)):
            assert host.run(photo=inline + text.decode()).json()["colour"] == "red"
        calls = len(server.calls)
        torn = [inline + base64.b64encode(small[:size]).decode() for size in (20, 200)]
        spaced = inline + " ".join(textwrap.wrap(base64.b64encode(small).decode()))
        for given in (own, server.url, {"url": server.url}, {"image_file": own, "sha256": ""}, [], spaced, *torn):
            assert host.run(photo=given).status_code == 422
        assert len(server.calls) == calls
    assert [each.inputs for each in Turns.current().find("namer")] == [{"photo": f"{inline}..."}] * 3
    assert not [path for path in Path(".honed").rglob("*") if path.is_file() and b"iVBOR" in path.read_bytes()]


def namer_on(server, hide=None, **entry):
    server.answer, scope = replying("red"), {}
    exec(NAMER, scope)
    return serve(scope["Namer"](), Gateway([ModelEntry(**server.entry(**entry))], hide=hide))


def test_an_image_input_is_made_small_and_loses_its_exif_or_is_refused_with_the_mend(server):
    exif = Image.Exif()
    exif[0x010F] = "Maker"
    Image.new("RGB", (4000, 1000)).save("wide.jpg", exif=exif)
    photo = dspy.Image.from_path("wide.jpg")
    namer_on(server, vision=True)(photo=photo)
    [got] = sent(server.calls[-1])
    assert (got.size, dict(got.getexif())) == ((1568, 392), {})
    with pytest.raises(HonedError, match="add vision: true"):
        namer_on(server)(photo=photo)
    with pytest.raises(HonedError, match="add vision: always"):
        namer_on(server, hide=find, vision=True)(photo=photo)
    assert len(server.calls) == 1
    assert "/9j/" not in str(masked_json(jsonable({"given": photo.url, "typed": photo})))


def test_an_image_is_reserved_for_by_its_tokens_and_not_by_its_bytes():
    image = dspy.lm15.ImagePart(data=base64.b64encode(bytes(500_000)).decode())
    assert 1600 < most_tokens(dspy.lm15.Request("m", (dspy.lm15.Message.user((image,)),))) < 10_000


def marked(**part):
    return f"{base_type.CUSTOM_TYPE_START_IDENTIFIER}{json.dumps([part])}{base_type.CUSTOM_TYPE_END_IDENTIFIER}"


@dataclass(frozen=True)
class Note:
    said: str


@pytest.mark.parametrize("adapter", ["json", "compact"])
def test_text_with_dspys_markers_stays_text_wherever_it_stands_beside_a_real_image(server, adapter):
    Image.new("RGB", (8, 8), "red").save(path := Path("private.png").resolve())
    inputs = {"question": str, "notes": Any, "history": dspy.History, "photo": dspy.Image}
    fields = {name: (kind, dspy.InputField()) for name, kind in inputs.items()} | {"answer": (str, dspy.OutputField())}
    server.answer, ask = replying("red"), dspy.Predict(dspy.make_signature(fields))
    gateway = Gateway([ModelEntry(**server.entry(vision=True))])
    gateway.binding_of = lambda _: Binding(model=next(iter(gateway.models)), adapter=adapter)
    for text in (
        marked(type="document", media_type="image/png", path=str(path)),
        marked(type="image", media_type="image/png", url=server.url),
        marked(type="image", media_type="image/png", data="AAAA"),
        marked(no="type"),
        base_type.CUSTOM_TYPE_START_IDENTIFIER,
    ):
        ask.demos = [dspy.Example(question=text, answer="red")]
        notes = [{text: (text,)}, Note(text), Turn(role="user", content=text), ValueError(text)]
        history = dspy.History(messages=[{"question": text, "answer": "red"}])
        with gateway.serving():
            ask(question=text, notes=notes, history=history, photo=dspy.Image.from_path(str(path)))
        parts = [each["content"] for each in server.calls[-1].body["messages"] if isinstance(each["content"], list)]
        assert [part["type"] for each in parts for part in each if part["type"] != "text"] == ["image_url"]
        assert server.calls[-1].text.count("[CUSTOM-TYPE-START-IDENTIFIER]") == 8
        assert notes[1].said == text


def test_a_document_with_dspys_markers_is_answered_from_and_quoted_as_it_is(server):
    text = f"Visitors park behind the north gate {marked(type='image', path='map')} at noon."
    result = rag_on(server, server.entry(), [Document("park.md", "Parking", text)])(question=QUESTION)
    assert (result.answer, result.citations[0].quote) == ("north gate", text)


def test_a_module_with_an_adapter_of_its_own_has_no_file_read(server):
    Path("private.txt").write_text("private")
    with (
        Gateway([ModelEntry(**server.entry(vision=True))]).serving(),
        dspy.context(adapter=dspy.ChatAdapter()),
        pytest.raises(HonedError, match="never read or fetched"),
    ):
        dspy.Predict("question -> answer")(
            question=marked(type="document", media_type="text/plain", path="private.txt")
        )
    assert not server.calls
