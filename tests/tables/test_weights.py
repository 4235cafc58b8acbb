import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables.weights import read_weights


@pytest.mark.parametrize(
    "text",
    [
        "0.5,2,3\n4,5,0\n",
        "0.5,2,3,\n4,5,0,\n",
        "0,5;2;3\n4;5;0\n",
        "0,1,2\n0.5,2,3\n4,5,0\n",
        ",0,1,2\n0,0.5,2,3\n1,4,5,0\n",
        "size,left,middle,right\nsmall,0.5,2,3\nlarge,4,5,0\n",
    ],
)
def test_a_joint_table_is_read_without_its_names(save, text):
    assert read_weights(save(text)).tolist() == [[0.5, 2, 3], [4, 5, 0]]


def test_a_gap_in_the_first_row_is_named(save):
    with pytest.raises(CorrdisError, match="line 1"):
        read_weights(save("0.5,,3\n4,5,0\n"))
