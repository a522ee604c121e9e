"""What Dataflow's template launcher runs."""

import sys

from streetveil.pipelines.flex import main

if __name__ == "__main__":
    main(sys.argv[1:])
