import os
import signal

import hotloop as hl
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import blobs, classifier, network, weights_of

X, Y = blobs()


def population(members, device="cpu", **options):
    return hl.Population(
        network(), hl.CrossEntropy(), hl.Adam(1e-2), members, batch=64, device=device, **options
    )


def test_a_member_reaches_what_a_trainer_does(device):
    rows = np.arange(0, 300, 2)
    members = [hl.Member(lr=0.0), hl.Member(seed=7, rows=rows, validation_rows=range(1, 300, 2))]
    both, ended = population(members, device, precision="fp32"), []
    assert not both.fit(X, Y, epochs=3, on_member=ended.append).stopped
    trainer = classifier(device, seed=7, precision="fp32")
    last = trainer.fit(X[rows], Y[rows], epochs=3, validation=(X[1::2], Y[1::2])).epochs[-1]

    assert (len(both), sorted(ended)) == (2, [0, 1])
    result = both.result(-1)
    assert (result.outcome, result.steps) == ("finished", 9)
    assert result.epochs[-1].validation.loss == pytest.approx(last.validation.loss, rel=1e-4)
    assert_allclose(weights_of(both.model(1)), weights_of(trainer.model), atol=1e-4)
    assert_allclose(weights_of(both.model(0)), weights_of(network()))


def test_members_learn_with_the_default_executor(device):
    many = population([hl.Member() for _ in range(4)], device)
    many.fit(X, Y, epochs=20)
    assert max(many.result(i).epochs[-1].loss for i in range(4)) < 0.05


def test_ctrl_c_keeps_the_members_that_have_ended():
    many = population([hl.Member()] * 50)
    with pytest.raises(KeyboardInterrupt):
        many.fit(X, Y, epochs=200, on_member=lambda _: os.kill(os.getpid(), signal.SIGINT))
    outcomes = {many.result(i).outcome for i in range(50)}
    assert outcomes == {"finished", "unfinished"}


def test_bad_members_are_refused():
    with pytest.raises(TypeError, match="integer indices"):
        population([hl.Member(rows=Y == 0)])
    with pytest.raises(ValueError, match="member 1"):
        population([hl.Member(), hl.Member(lr=-1)])
    with pytest.raises(IndexError, match="no member 1"):
        population([hl.Member()]).result(1)
