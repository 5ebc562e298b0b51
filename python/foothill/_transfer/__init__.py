"""transfer_to_npu. It redirects what the vendor's does and no more, and makes a finding where the vendor's fails."""

from types import ModuleType

from foothill._install import owners
from foothill._processes import facts
from foothill._transfer import capability, gaps, libraries, redirects, tracing
from foothill._transfer.patches import Patches


def install(npu: ModuleType, profiler: ModuleType, group: type) -> None:
    patches = Patches()
    redirects.install(patches, npu, profiler, group)
    capability.install(patches)
    gaps.install(patches, npu)
    libraries.install()
    tracing.install()
    patches.note_earlier_imports()
    facts.leave(facts.TRANSFERRED, *owners.here())
