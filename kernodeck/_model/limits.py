"""How long a check waits for each thing, in seconds.

Other modules read these as `limits.NAME` when they need them, so there is one place to change them.
"""

MIN_TIMEOUT_S: float = 5
DEFAULT_TIMEOUT_S: float = 30
MAX_TIMEOUT_S: float = 120
MAX_BURN_S = 24 * 3600
BURN_SILENCE_S: float = 60  # The default timeout of a burn, which is for each of its steps.

MACHINE_PROBE_S = 3.0  # For nvidia-smi, for NVML, and for the machine's facts after a failure.
SENSORS_S = 9.0  # For NVML where the hardware is asked for. Many GPUs take seconds to start.
PASSED_GRACE_S = 0.3  # A passing check waits no longer for facts that only add remarks.
WORTH_STARTING_S = 0.5  # With less time left, no further worker is started.
CHECK_RESERVE_S = 3.0  # The least that is kept for each optional check that is still to come.
ALL_REDUCE_S = 30.0  # An all-reduce that takes longer is taken for hung.
NETWORK_SILENCE_S: float = 60  # The default timeout of `fleet --network`, for each of its steps.
CONNECT_S = 10  # For reaching a node of a fleet, before its own deadline starts.
