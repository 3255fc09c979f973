import sys

from conn_mask_rcnn.cli import main

sys.exit(main())
