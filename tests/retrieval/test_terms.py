import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import bm25s
import pytest
from hypothesis import given
from hypothesis import strategies as st

from honed.retrieval.languages import CJK, common_words, language_of
from honed.retrieval.terms import stems, terms


def ranked(query, texts, language="english"):
    index = bm25s.BM25()
    index.index([terms(text, language) for text in texts], show_progress=False)
    scores = index.get_scores(terms(query, language))
    return [text for score, text in sorted(zip(-scores, texts, strict=True)) if score]


@pytest.mark.parametrize("written", ["ERR-4012", "ERR4012", "err_4012", "ＥＲＲ－４０１２"])
@pytest.mark.parametrize("query", ["ERR-4012", "err 4012", "ERR4012"])
def test_an_error_code_is_found_however_it_is_typed(query, written):
    assert ranked(query, ["ERR-4013 is a lease", f"See ({written}), a lease", "4012 leases"])[0].startswith("See")


@pytest.mark.parametrize(
    ("wanted", "rival"),
    [
        ("v1.2", "v2.1"),
        ("v1.2", "v12"),
        ("C++", "C#"),
        ("C#", "C"),
        (".NET", "net"),
        ("user_name", "name user"),
        ("10.0.0.1", "10.1.0.0"),
        ("ann@example.com", "example@ann.com"),
        ("vitamin A", "vitamin D"),
        ("type 1", "type 2"),
        ("IT desk", "desk"),
        ("not working", "working"),
        ("東京", "京東"),
    ],
)
def test_a_name_ranks_above_its_near_twin(wanted, rival):
    assert ranked(wanted, [f"Ask about {rival}.", f"Read about {wanted}.", "Other"])[0].startswith("Read")


@pytest.mark.parametrize(
    ("language", "query", "text"),
    [
        ("english", "Zurich", "Zürich"),
        ("english", "Zürich", "Zu\u0308rich"),
        ("english", "email", "e-mail"),
        ("english", "user", "getUserName"),
        ("english", "1000", "1,000"),
        ("english", "1.2", "v1.2"),
        ("english", "printers", "the printer’s"),
        ("english", "not", "doesn't"),
        ("english", "password", "pass\u00adword"),
        ("german", "Haus", "Häuser"),
        ("german", "STRASSE", "Straße"),
        ("german", "Muenchen", "München"),
        ("spanish", "cancion", "canción"),
        ("spanish", "uña", "una uña"),
        ("portuguese", "informações", "informação"),
        ("french", "eau", "l’eau"),
        ("turkish", "istanbul", "İstanbul"),
        ("russian", "книга", "книги"),
        ("arabic", "كتاب", "كِتَاب"),
        ("hindi", "लड़का", "लड़के"),
        (CJK, "密码", "请重置您的密码。"),
        (CJK, "猫", "我的猫很可爱"),
        (CJK, "vpn", "请连接VPN服务器"),
        (CJK, "パスワード", "ﾊﾟｽﾜｰﾄﾞを変更"),
        (CJK, "서울", "서울에서"),
        ("english", "ข้าว", "ฉันกินข้าวเช้า"),
    ],
)
def test_a_word_is_found_in_its_other_forms(language, query, text):
    assert ranked(query, [text, "unrelated"], language) == [text]


def test_combining_marks_stay_in_their_word():
    assert terms("हिन्दी भाषा।") == ["हिन्दी", "भाषा"]


@pytest.mark.parametrize(
    ("language", "query"),
    [("english", "the of"), ("english", "What is it?"), ("english", "A ?! _"), ("german", "Was ist das für ein")],
)
def test_a_query_of_stop_words_has_no_terms(language, query):
    assert terms(query, language) == []


@given(st.text(), st.sampled_from([*common_words(), CJK, "greek", "arabic", "hindi"]))
def test_any_text_gives_terms_that_are_not_blank(text, language):
    assert all(term.strip() for term in terms(text, language) + terms(text, language_of(text)))


def test_threads_get_the_same_terms_as_a_new_process():
    texts = [f"Running{number} relational ERR-{number} generalisations{'s' * number}" for number in range(50)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(terms, texts))
    script = f"from honed.retrieval.terms import terms; print([terms(text) for text in {texts}])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == str(found)


def test_a_language_with_no_stemmer_is_refused():
    with pytest.raises(ValueError, match="no stemmer"):
        terms("Qapla", "klingon")


def test_stems_are_one_for_each_word():
    assert stems("What is not running in ERR-4012?") == ["what", "run", "err", "4012"]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("english", "The printer on the third floor is out of paper."),
        ("english", "Tour de France results for Los Angeles and La Paz, as of May"),
        ("english", "de = a + e\nfor y in o: de += y"),
        ("english", "12 345 6.7"),
        ("english", ""),
        ("german", "Der Drucker ist kaputt."),
        ("spanish", "La impresora del tercer piso no tiene papel y hay que pedirlo."),
        ("french", "Vous pouvez changer votre mot de passe dans les réglages."),
        ("portuguese", "A impressora do terceiro andar não tem papel e está com defeito."),
        ("dutch", "De printer op de derde verdieping heeft geen papier meer."),
        ("russian", "Принтер на третьем этаже не работает."),
        ("hindi", "प्रिंटर काम नहीं कर रहा है।"),
        (CJK, "请先连接 VPN 再登录 Outlook。"),
        (CJK, "เครื่องพิมพ์ไม่ทำงาน"),
    ],
)
def test_a_language_is_told_from_a_sentence_and_is_english_when_in_doubt(language, text):
    assert language_of(text) == language
