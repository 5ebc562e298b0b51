"""A message from a rank that has seen a collective end orders what came before that collective on the others."""

import pytest

from support import two_ranks

PROGRAM = """
    from foothill._device import machine

    host = dist.new_group(backend="gloo")
    staged, x, y = torch.ones(4).pin_memory(), torch.zeros(4, device="npu"), torch.zeros(4, device="npu")
    dist.all_reduce(y)
    if {early}:
        x.copy_(staged, non_blocking=True)
    dist.all_reduce(y)
    if not {early}:
        x.copy_(staged, non_blocking=True)
    if rank == 0 and {waits}:
        torch.npu.synchronize()
    news = [machine.meetings_over()]
    dist.broadcast_object_list(news, 0, group=host)
    machine.learn_of_meetings({{tuple(members): count for members, count in news[0]}})
    if rank == 1:
        staged.fill_(2)
    torch.npu.synchronize()
"""


@pytest.mark.parametrize(("early", "waits"), [(True, True), (False, True), (True, False)])
def test_only_what_came_before_a_collective_that_has_ended_is_over(early, waits, tmp_path):
    run = two_ranks(tmp_path, PROGRAM.format(early=early, waits=waits))
    assert run.report["exit_status"] == 0, run.stderr
    assert [race["kind"] for race in run.report["races"]] == ([] if early and waits else ["write-after-read"])
