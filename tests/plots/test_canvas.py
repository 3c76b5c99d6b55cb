import io

import matplotlib.pyplot as plt
import pytest

from tlsmixed.plots import canvas


def test_many_groups_all_look_different():
    assert len(set(canvas.styles(36))) == 36


def test_users_text_is_printed_as_it_is():
    figure, (ax,) = canvas.panels(None)
    names = ["_first", r"$\nonsense$", "5% & <b>"]
    canvas.legend(ax, [ax.plot([0, 1])[0] for _ in names], names, "$x$")
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    for text in ("_first", r"$\nonsense$", "5% &amp; &lt;b&gt;", "$x$"):
        assert f">{text}</text>" in svg.getvalue()


def test_one_axes_shares_its_own_space_between_panels():
    figure, (left, right) = plt.subplots(1, 2)
    space = left.get_position().frozen()
    owner, axes = canvas.panels(left, 3)
    assert owner is figure and axes[0] is left and len(axes) == 3
    assert all(space.x0 - 1e-9 <= ax.get_position().x0 < space.x1 < right.get_position().x0 for ax in axes)


def test_axes_of_a_subfigure_give_the_whole_figure():
    figure = plt.figure()
    assert canvas.panels(figure.subfigures(1, 2)[0].subplots())[0] is figure


def test_the_wrong_number_of_axes_is_refused():
    with pytest.raises(ValueError, match=r"3 panel.*holds 2"):
        canvas.panels(plt.subplots(2)[1], 3)
