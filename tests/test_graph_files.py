import pytest
from support import ROOT, TALKER_MODEL, events, graph_text, lipbus, playing, texts

from lipbus.launch.checks import check
from lipbus.launch.graph import SHIPPED, Graph, read_graph
from lipbus.launch.ray_cluster import _orders
from lipbus.models.base.errors import InputError
from lipbus.models.language.grammar import Grammar

GOOD = graph_text('files = ["a.mp4"]')


def checked(tmp_path, text):
    (tmp_path / "graph.toml").write_text(text)
    graph = Graph(*read_graph(tmp_path / "graph.toml"))
    check(graph)
    return graph


@pytest.mark.parametrize(
    "path",
    [*SHIPPED.glob("*.toml"), ROOT / "examples" / "own_node.toml"],
    ids=lambda path: path.stem,
)
def test_a_shipped_graph_passes_its_check(path):
    assert "no problem" in lipbus("run", path, "--check").stdout


def test_a_graph_as_people_type_it_is_the_same_graph(tmp_path):
    typed = "\ufeffMy workshop\n\n" + GOOD.replace("nodes.f", "Nodes.F").replace(
        "nodes.", "Nodes."
    ).replace("inputs", "Inputs").replace('["fusion"]', '" Fusion "')
    assert checked(tmp_path, typed.replace("\n", "\r\n")).members == checked(tmp_path, GOOD).members


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nodes.decoder", "nodes.decodr", "unknown kind of node 'decodr'; did you mean 'decoder'"),
        ("files", "file", "node camera: unknown setting 'file'; did you mean 'files'"),
        ('inputs = ["fusion"]', 'input = ["fusion"]', "did you mean 'inputs'"),
        ('inputs = ["fusion"]', "", "node decoder: its input is not connected"),
        ('["fusion"]', '["fuson"]', "unknown topic 'fuson'"),
        ('["fusion"]', '["camera"]', "takes Likelihoods, but 'camera' carries Picture"),
        ('["fusion"]', '["fusion"]\nreject = "no"', "node decoder: Expected `bool`"),
        ('["fusion"]', '["fusion"]\nhost = "moon"', "unknown host 'moon'"),
        ('["fusion"]', '["fusion"]\ntopic = "camera"', "publishes the topic 'camera' too"),
        ('["fusion"]', '["fusion", "decoder"]', "form a loop"),
        ('["fusion"]', '["fusion"]\nkind = "gone.py:Node"', "cannot load gone.py"),
        ("model", "modle", "did you mean 'model'"),
        ("[nodes.decoder]", "[nodes.decoder", "not valid TOML.*line"),
    ],
)
def test_a_mistake_is_found_before_anything_starts(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        checked(tmp_path, GOOD.replace(old, new))


def test_a_link_that_leaves_loopback_needs_a_key_that_one_command_makes(tmp_path):
    nodes = ["camera", "microphone", "features", "audio-svm", "visual-svm", "fusion", "decoder"]
    text = graph_text("", '[hosts.a]\naddress = "192.0.2.1"\n', hosts=dict.fromkeys(nodes, "a"))
    graph = tmp_path / "graph.toml"
    graph.write_text(text)
    assert "needs `key" in lipbus("run", graph, "--check", "--host", "a", status=1).stderr
    graph.write_text('key = "graph.key"\n' + text)
    assert "is missing" in lipbus("run", graph, "--check", "--host", "a", status=1).stderr
    lipbus("keys", graph)
    assert (tmp_path / "graph.key").stat().st_mode & 0o077 == 0
    lipbus("run", graph, "--check", "--host", "a")
    assert "exists" in lipbus("keys", graph, status=1).stderr


@pytest.mark.parametrize(("least", "passed"), [("0.1", 2), ("1.1", 0)])
def test_the_example_node_filters_the_words(tmp_path, clips, said, least, passed):
    text = (ROOT / "examples" / "own_node.toml").read_text().replace("0.9", least)
    for source in ("[nodes.camera]", "[nodes.microphone]"):
        text = text.replace(source, f"{source}\n{playing(clips[:2], speed=0)}")
    (tmp_path / "graph.toml").write_text(
        text.replace("own_node.py", f"{ROOT}/examples/own_node.py")
    )
    assert [
        each["text"] for each in events("run", tmp_path / "graph.toml", "-m", TALKER_MODEL)
    ] == said[:passed]


def test_several_streams_share_nodes_without_mixing(tmp_path, clips, said):
    text = (SHIPPED / "several-streams.toml").read_text()
    text = text.replace("device = 0", playing(clips[:4], speed=0)).replace(
        "device = 1", playing(clips[4:], speed=0)
    )
    (tmp_path / "graph.toml").write_text(text)
    heard = events("run", tmp_path / "graph.toml", "-m", TALKER_MODEL)
    assert texts(each for each in heard if each["source"] == "bench") == said[:4]
    assert texts(each for each in heard if each["source"] == "door") == said[4:]


def test_ray_hosts_get_a_grammars_lists_and_the_lexicon(tmp_path):
    (tmp_path / "slots").mkdir()
    (tmp_path / "slots" / "machines").write_text("blower")
    (tmp_path / "grammar").write_text("start $machines")
    (tmp_path / "words").write_text("blower FAN")
    (tmp_path / "g.toml").write_text(graph_text("", 'grammar = "grammar"\nlexicon = "words"'))
    orders = _orders(Graph(*read_graph(tmp_path / "g.toml")), b"")
    decoder = orders.table["nodes"]["decoder"]
    grammar, lexicon = (
        orders.files[decoder[key].removeprefix("{sent}/")] for key in ("grammar", "lexicon")
    )
    assert Grammar(grammar.decode()).words == ["blower", "start"]
    assert lexicon == b"blower FAN"
