#include "os/owner.h"

#include <windows.h>

#include <aclapi.h>

#include "os/error.h"
#include "os/path.h"
#include "os/windows/wide.h"

bool tg_owner_is_trusted(const char *path, tg_error *error) {
    wchar_t wide[TG_PATH_MAX];
    PSID owner = NULL;
    PSECURITY_DESCRIPTOR descriptor = NULL;
    if (!tg_wide_from_path(wide, path) ||
        GetNamedSecurityInfoW(wide, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner, NULL, NULL, NULL,
                              &descriptor) != ERROR_SUCCESS)
        return tg_fail(error, TG_ERROR_OTHER, "cannot tell whose it is");
    union {
        TOKEN_USER token;
        char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    } user;
    HANDLE token;
    DWORD size;
    bool trusted = owner && (IsWellKnownSid(owner, WinBuiltinAdministratorsSid) ||
                             IsWellKnownSid(owner, WinLocalSystemSid));
    if (owner && !trusted && OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) {
        trusted = GetTokenInformation(token, TokenUser, &user, sizeof user, &size) &&
                  EqualSid(owner, user.token.User.Sid);
        CloseHandle(token);
    }
    LocalFree(descriptor);
    return trusted || tg_fail(error, TG_ERROR_DENIED, "it belongs to another user, or to none");
}
