import base64
import io
import json
import re
import shutil
from pathlib import Path

import dspy
import numpy as np
import pytest
from dspy.adapters.types import base_type
from PIL import Image

import honed
from honed.app.serving.refusals import Refusal
from honed.app.serving.shape import Shape
from honed.core.errors import HonedError
from honed.core.files import jsonable
from honed.core.run import listening
from honed.data.documents import Document
from honed.data.parsers import ocr, workers
from honed.data.personal import find, masked_json
from honed.models.embedded.image_encoder import ImageModel
from honed.models.entry import ModelEntry
from honed.models.gateway import Gateway
from honed.models.tokens import most_tokens
from honed.programs.base import serve
from honed.programs.rag import Rag
from honed.programs.search import Search

from picturing import pictured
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


def test_a_module_with_an_image_input_compiles_from_paths_and_stores_no_pixels(server, store):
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
    assert not [path for path in Path(".honed").rglob("*") if path.is_file() and b"iVBOR" in path.read_bytes()]
    assert json.loads(cli("run", "namer@candidate", "data/photos/1.png", "--json").stdout)["colour"] == "green"
    assert "cannot be opened" in cli("run", "namer@candidate", "data/photos/none.png").output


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


def test_a_client_can_send_pixels_and_can_have_no_file_or_url_read(server):
    Image.new("RGB", (8, 8), "red").save(path := Path("private.png").resolve())
    shape = Shape(namer_on(server, vision=True))
    assert colour(shape.checked({"photo": dspy.Image.from_path(str(path)).url})["photo"].to_pil()) == "red"
    for given in (
        str(path),
        server.url,
        {"url": server.url},
        {"image_file": str(path), "sha256": ""},
        "data:image/png;base64,AA",
    ):
        with pytest.raises(Refusal):
            shape.checked({"photo": given})
    ask = serve(dspy.ChainOfThought("question -> answer"), Gateway([ModelEntry(**server.entry(vision=True))]))
    for kind, source in (
        ("image", {"path": str(path)}),
        ("document", {"path": str(path)}),
        ("image", {"url": server.url}),
    ):
        part = json.dumps([{"type": kind, "media_type": "image/png", **source}])
        with pytest.raises(HonedError, match="never read or fetched"):
            ask(question=f"{base_type.CUSTOM_TYPE_START_IDENTIFIER}{part}{base_type.CUSTOM_TYPE_END_IDENTIFIER}")
    assert not server.calls
