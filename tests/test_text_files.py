import contextlib
import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lipbus.clips.layouts import find_clips
from lipbus.clips.manifest import Clip, read_manifest, read_test_manifest, write_manifest
from lipbus.console.output import printable, srt, vtt
from lipbus.models.base.errors import InputError
from lipbus.models.base.text import words_of
from lipbus.models.base.ticks import Event
from lipbus.models.language.lexicon import parse_lexicon
from lipbus.models.recipe import Recipe, read_recipe

CLEAN = "path,text,start\na.wav,lights on,0.5\nsub/b c.wav,stop,\n"


def read(folder, text):
    (folder / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [
        (c.path.relative_to(folder).as_posix(), c.words, c.start)
        for c in read_manifest(folder / "m.csv")
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("0.5", "0,5"),
        "My clips, May,\n,,\n" + CLEAN.replace("\nsub", "\n,,\n\nsub") + "  \n",
        ' Text , PATH ,Notes,Start\n"Lights, ON!" , a.wav ,x, 0.5\nStop.,sub\\b c.wav',
        '"path","text","start",\n"a.wav","lights\non","0.5",\n"sub/b c.wav","stop","",',
    ],
    ids=range(7),
)
def test_a_manifest_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    assert read(tmp_path, text) == [
        ("a.wav", ("lights", "on"), 0.5),
        ("sub/b c.wav", ("stop",), None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,words\na,b", "no header row"),
        ("path,text\n", "lists no clips"),
        ("title\npath,text\n\na.wav,\n,b", r"(?s)line 4: its `text` is empty.*line 5: its `path`"),
        ("path,text\na.wav,yes, please", "line 2: it has more cells"),
        ('path,text\na.wav,"yes\nb.wav,no\n', "line 2: a quotation mark"),
        ('path,text\na.wav,"yes\nb.wav,no', "line 2: a quotation mark"),
        ("path,text,start,end\na.wav,b,2,1", "line 2: its `end`"),
        ("path,text,start\na.wav,b,nan", "line 2: its `start`"),
        ("path,text,Text\na,b,c", "twice"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("path,text\na,volume-\nb,volume", "'volume-' and 'volume' would be the same"),
    ],
    ids=range(11),
)
def test_a_bad_manifest_names_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(st.text(',;"\n\r\t\x00\\ a1.-é'))
def test_any_rows_are_clips_or_a_clear_error(tmp_path, rows):
    (tmp_path / "m.csv").write_text("path,text,start\n" + rows)
    with contextlib.suppress(InputError):
        assert all(clip.words for clip in read_manifest(tmp_path / "m.csv"))


@given(st.text() | st.text("aI1.,:-'#_ \u200b\u0130\u0307"))
def test_the_words_of_words_are_the_same_words(text):
    assert words_of(" ".join(words_of(text))) == words_of(text)


def test_a_written_manifest_holds_no_formula_and_reads_back(tmp_path):
    clip = Clip(tmp_path / "=a,b.wav", words_of("=1+1 -5"), "@me", 1.0, 2.0, tmp_path / "-s.wav")
    write_manifest(tmp_path / "m.csv", [clip])
    with (tmp_path / "m.csv").open() as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell[0] in "=+-@"]
    assert vars(read_manifest(tmp_path / "m.csv")[0]) | {"place": ""} == vars(clip)


@pytest.mark.parametrize(
    "text",
    [
        ";;; comment\nREAD  R IY1 D\nREAD(1)  R EH1 D\n",
        "read r iy d # present\r\n\r\nread(2)\tr eh d\r\n",
        "My words list\nWord;Pronunciation\nRead;R IY D\n;\nRead;R EH D\n",
        'Lexicon\n"read","R IY1 D"\n"read","R EH1 D"\n"read","R EH2 D"',
    ],
)
def test_a_lexicon_as_people_save_it(text):
    assert parse_lexicon(text) == {"read": [("r", "iy", "d"), ("r", "eh", "d")]}


def test_a_lexicon_keeps_compounds_and_does_not_mix_up_entries():
    lexicon = parse_lexicon(
        "in. IH N CH\nin IH N\nx-ray EH K S R EY\nin-law IH N L AO\nmr. M IH S T ER\n"
        '1,000 TH AW Z AH N D\n"band saw","B AE N D S AO"\nhot tub\tHH AA T T AH B'
    )
    assert {word: [" ".join(way) for way in ways] for word, ways in lexicon.items()} == {
        "in": ["ih n"],
        "x": ["eh k s"],
        "ray": ["r ey"],
        "law": ["l ao"],
        "mr": ["m ih s t er"],
        "1,000": ["th aw z ah n d"],
        "band": ["b ae n d"],
        "saw": ["s ao"],
        "hot": ["hh aa t"],
        "tub": ["t ah b"],
    }


@pytest.mark.parametrize(
    "text",
    [
        "weight: 0.7\n[classifier]\n",
        "My recipe\n  Live: true\n[classifier]\n",
        '{"weight": 0.7}',
        "weight 0.7\n[classifier]\n",
        "model digits\n[classifier]\n",
        "Use a linear kernel\n",
    ],
)
def test_a_mistyped_setting_is_not_taken_for_a_title(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.toml.*TOML"):
        read_recipe(tmp_path / "mine.toml")


def test_a_test_manifest_holds_meanings_and_non_commands(tmp_path):
    clips = [
        Clip(tmp_path / "a.wav", intent="=Go", slots={"to": 'the "den"', "n": "5"}),
        Clip(tmp_path / "b.wav", slots={}),
        Clip(tmp_path / "c.wav"),
    ]
    write_manifest(tmp_path / "m.csv", clips)
    found = read_test_manifest(tmp_path / "m.csv")
    assert [(c.intent, c.slots) for c in found] == [(c.intent, c.slots) for c in clips]
    assert [clip.is_command for clip in found] == [True, True, False]
    for text, message in [
        ("path,slots\na,[1]", "line 2: its `slots`"),
        ("path,said\na,b", "header"),
    ]:
        (tmp_path / "m.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            read_test_manifest(tmp_path / "m.csv")


@given(st.text(";#,()\n\t aB12'"))
def test_any_text_is_a_lexicon_or_a_clear_error(text):
    with contextlib.suppress(InputError):
        assert all(way for ways in parse_lexicon(text).values() for way in ways)


def test_the_default_recipe_file_says_what_the_defaults_are():
    assert read_recipe("default") == Recipe()


def test_a_recipe_forgives_case_and_a_title_but_not_a_misspelling(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('\ufeffMy recipe\r\n[Classifier]\r\nKernel = "Linear"\r\n')
    assert read_recipe(path).classifier.kernel == "linear"
    path.write_text('[classifier]\nkernal = "rbf"\n')
    with pytest.raises(InputError, match="did you mean 'kernel'"):
        read_recipe(path)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_grids_layout_gives_speakers_and_texts(tmp_path):
    touch(
        tmp_path,
        "s2/video/bbafzn.mpg",
        "s2/audio/bbafzn.wav",
        "s2/Thumbs.db",
        "s10/lwwz9s.mpg",
        "align/s10/x",
    )
    (tmp_path / "align/s10/lwwz9s.align").write_text("0 1 sil\n1 2 lay\n2 3 sp\n3 4 red\n\n")
    assert [(c.speaker, c.path.suffix, " ".join(c.words)) for c in find_clips(tmp_path)] == [
        ("s10", ".mpg", "lay red"),
        ("s2", ".mpg", "bin blue at f zero now"),
    ]


def test_a_folder_for_each_phrase_gives_its_texts(tmp_path):
    touch(tmp_path, "Lights_on/1.MP4", "Lights_on/._1.MP4", "Lights_on/notes.txt", "p2/stop/1.wav")
    assert [(c.speaker, c.words) for c in find_clips(tmp_path)] == [
        ("", ("lights", "on")),
        ("p2", ("stop",)),
    ]


def test_subtitles_and_terminal_lines_keep_text_as_text():
    event = Event("final", "", "<b> x", 3599.9996, 3661.5, 1, 1, {}, [])
    assert srt([event]) == "1\n01:00:00,000 --> 01:01:01,500\n\uff1cb\uff1e x\n\n"
    assert vtt([event]) == "WEBVTT\n\n01:00:00.000 --> 01:01:01.500\n&lt;b&gt; x\n\n"
    assert printable("é\x1b[2J\n") == "é\\x1b[2J\\n"


def test_a_speaker_is_one_person_however_the_name_is_cased_or_composed(tmp_path):
    rows = "path,speaker,text\na.wav,Zo\u00eb,on\nb.wav,ZOE\u0308 ,on\n"
    (tmp_path / "m.csv").write_text(rows, encoding="utf-8")
    assert {clip.speaker for clip in read_manifest(tmp_path / "m.csv")} == {"zo\u00eb"}
