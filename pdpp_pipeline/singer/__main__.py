from pdpp_pipeline.singer.adapter import main

main()
