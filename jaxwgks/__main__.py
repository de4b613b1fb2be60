from jaxwgks.cli import main

raise SystemExit(main())
