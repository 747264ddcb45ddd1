add_library(forebay_test_play STATIC bounds.c decode.c injector.c meddler.c play.c)
target_include_directories(forebay_test_play PUBLIC .)
target_link_libraries(forebay_test_play PUBLIC forebay_test_rig forebay_test_looks)

forebay_test(fuzz SOURCES seeded.c LIBRARIES forebay_test_play)

# tests/fuzz/run makes such a build, with clang.
if(FOREBAY_SANITIZE MATCHES fuzzer-no-link)
    add_executable(forebay_fuzzer fuzzer.c)
    target_link_libraries(forebay_fuzzer PRIVATE forebay_test_play)
    target_link_options(forebay_fuzzer PRIVATE -fsanitize=fuzzer -Wl,--wrap=_exit)
else()
    add_library(forebay_fuzzer_compiles OBJECT fuzzer.c)
    target_link_libraries(forebay_fuzzer_compiles PRIVATE forebay_test_play)
endif()
