#pragma once

namespace foothill {

// From now on, large floats are not copied or converted on the CPU, so that a model there takes no memory.
void skip_host_copies();

}  // namespace foothill
