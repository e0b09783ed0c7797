# What `cmake --install` installs, and the Debian package that `cpack` makes of it.
set(made ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${made}/man1 ${made}/completions)
file(CREATE_LINK ironwake.1.gz ${made}/man1/ironwake-copyq.1.gz SYMBOLIC)
file(CREATE_LINK ironwake ${made}/completions/ironwake-copyq SYMBOLIC)
add_custom_command(TARGET ironwake POST_BUILD
  COMMAND ironwake --man-page > ${made}/man1/ironwake.1
  COMMAND gzip --best --no-name --force ${made}/man1/ironwake.1
  COMMAND ironwake --bash-completion > ${made}/completions/ironwake)

install(TARGETS ironwake)
install(FILES ${PROJECT_BINARY_DIR}/ironwake-copyq TYPE BIN)
install(DIRECTORY ${made}/man1 TYPE MAN)
install(DIRECTORY ${made}/completions DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion)
install(FILES deploy/systemd/ironwake@.service DESTINATION lib/systemd/system)
install(FILES README.md LICENSE TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs examples deploy TYPE DOC)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The ironwake project" CACHE STRING "The package's Maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "change data capture for IMS and CICS/VSAM")
set(CPACK_PACKAGE_DESCRIPTION "Reads the mainframe's logs, publishes each change to Kafka, and applies the
committed units of work to PostgreSQL, SQLite or topics of change events.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
# The libraries and their least versions are read from the binary.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, tzdata")
include(CPack)
